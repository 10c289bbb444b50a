#!/usr/bin/env bash
# usage: small_install.sh EXPORT_DIRECTORY
# Runs the Dockerfile's install commands in a new virtual environment, then predict, speed and serve. Needs PyPI.
set -euo pipefail
model="$(realpath "$1")"
source_directory="$(realpath "$(dirname "$0")/../..")"
directory="$(mktemp -d)"
trap 'rm -rf "$directory"' EXIT
unset PYTHONPATH
mkdir "$directory/source"
cd "$directory/source"
(cd "$source_directory" && git ls-files -z | tar --null --files-from - --create) | tar --extract
"${PYTHON:-python3}" -m venv ../venv
export PATH="$directory/venv/bin:$PATH"
pip install --quiet --group runtime
pip install --quiet --no-deps .
cd ..
du -sm venv
python -c "from importlib.util import find_spec; assert not (find_spec('torch') or find_spec('transformers'))"
zhner predict "$model" --text 张三在北京大学读书
zhner predict "$model" --text 张三在北京大学读书 --merge --similarity 0.8
zhner speed "$model" --rounds 1
python "$source_directory/tests/deployment/timing.py" serve "zhner serve $model" --rounds 1 --requests 64
