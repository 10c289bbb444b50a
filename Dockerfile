# Serves an exported model without torch. docs/export.md has the commands. This file has not been built in a test.
FROM python:3.14-slim AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/zhner \
    && /opt/zhner/bin/pip install --no-cache-dir --group runtime \
    && /opt/zhner/bin/pip install --no-cache-dir --no-deps .

FROM python:3.14-slim
COPY --from=build /opt/zhner /opt/zhner
RUN useradd --create-home zhner && install --directory --owner zhner /cache
USER zhner
# The decoder is compiled for the CPU at the first start. A volume at /cache keeps the result.
ENV PATH=/opt/zhner/bin:$PATH NUMBA_CACHE_DIR=/cache
EXPOSE 8000
ENTRYPOINT ["zhner"]
CMD ["serve", "/model", "--host", "0.0.0.0"]
