FROM python:3.12-bookworm AS build
COPY . /source
RUN python -m venv /opt/mutstore && /opt/mutstore/bin/pip install --no-cache-dir /source

FROM python:3.12-slim-bookworm
COPY --from=build /opt/mutstore /opt/mutstore
# Not 1000: whoever has that id on the host could read the password through /proc.
RUN useradd --create-home --no-log-init --uid 65532 mutstore
USER mutstore
ENV PATH=/opt/mutstore/bin:$PATH
WORKDIR /data
ENTRYPOINT ["mutstore"]
CMD ["--help"]
