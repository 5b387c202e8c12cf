# From the root of the checkout: docker build --file deploy/Dockerfile --tag fleetdoor .
FROM python:3.11-slim AS build
WORKDIR /src
COPY README.md constraints.txt pyproject.toml ./
COPY gateway gateway
COPY subsystems subsystems
RUN python -m venv /opt/fleetdoor
RUN /opt/fleetdoor/bin/pip install --constraint constraints.txt '.[cluster,otel]'

FROM python:3.11-slim
COPY --from=build /opt/fleetdoor /opt/fleetdoor
COPY deploy/fleetdoor.toml /etc/fleetdoor/fleetdoor.toml
RUN install -d -m 700 -o 10001 -g 10001 /var/lib/fleetdoor
ENV PATH=/opt/fleetdoor/bin:$PATH HOME=/var/lib/fleetdoor
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
# Commands such as `fleetdoor keys create` find the config here.
WORKDIR /etc/fleetdoor
VOLUME /var/lib/fleetdoor
EXPOSE 8200
HEALTHCHECK --interval=10s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:8200/readyz', timeout=3)"]
ENTRYPOINT ["fleetdoor"]
CMD ["serve", "--listen", "0.0.0.0:8200"]
