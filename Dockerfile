FROM python:3.12-bookworm AS build
COPY . /source
RUN python -m venv /opt/mutstore && /opt/mutstore/bin/pip install --no-cache-dir /source

FROM python:3.12-slim-bookworm
COPY --from=build /opt/mutstore /opt/mutstore
RUN useradd --create-home mutstore
USER mutstore
ENV PATH=/opt/mutstore/bin:$PATH
WORKDIR /data
ENTRYPOINT ["mutstore"]
CMD ["--help"]
