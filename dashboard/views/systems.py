"""What a record says about a system that was trained elsewhere: its description, its URL and how it was run."""

from html import escape

from ...bench.store.evaluation_details import EvaluationDetails
from ...bench.store.records import Record
from ..i18n import CHINESE
from ..renderer import Renderer
from ..table_markup import format_link


def has_description(run: Record) -> bool:
    return bool(run.description or run.url)


def render_description(renderer: Renderer, label: str, run: Record) -> None:
    """Render `label` with the description and the URL of `run`, as text."""
    url_html = escape(run.url)
    # A record may come from anyone, and a URL of another scheme could run a script.
    if run.url.startswith(("http://", "https://")):
        url_html = format_link(url_html, run.url)
    # Only a published system's description has a translation. A user's text must not be matched against templates.
    description = renderer.translate(run.description) if run.description in CHINESE else run.description
    renderer.render_html(f"<p><b>{escape(label)}</b>: {escape(description)} {url_html}</p>")


def format_evaluation(renderer: Renderer, details: EvaluationDetails) -> dict[str, str]:
    """Return the non-empty values of `details` by translated name. The static site gets no path or server address."""
    translate, endpoint, usage = renderer.translate, details.endpoint, details.usage
    values: dict[str, object] = {
        translate("system"): details.system if renderer.is_live else None,
        translate("version"): details.version,
        translate("trained on"): details.trained_on,
        translate("renamed types"): ", ".join(f"{old}={new}" for old, new in details.rename.items()),
        translate("ignored types"): ", ".join(details.ignored_types),
        translate("aggregation"): details.aggregation,
    }
    if endpoint:
        values |= {
            translate("endpoint"): endpoint.base_url if renderer.is_live else None,
            translate("examples in the prompt"): endpoint.shots,
        }
    if usage:
        values |= {
            translate("served models"): ", ".join(usage.served_models) if renderer.is_live else None,
            translate("requests"): usage.requests,
            translate("prompt tokens"): usage.prompt_tokens,
            translate("completion tokens"): usage.completion_tokens,
            translate("truncated answers"): usage.truncated,
            translate("unparsable answers"): usage.unparsable,
        }
    return {
        name: f"{value:,}" if isinstance(value, int) else str(value)
        for name, value in values.items()
        if value not in (None, "")
    }
