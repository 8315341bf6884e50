# The gateway's image: see docs/gateway.md. The base may be any Debian from 12 on.
ARG BASE=docker.io/library/debian:trixie-slim

FROM ${BASE} AS python
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates python3 \
    && rm -rf /var/lib/apt/lists/*

FROM python AS build
RUN apt-get update && apt-get install -y --no-install-recommends python3-venv
COPY . /src
RUN python3 -m venv /opt/sbx && /opt/sbx/bin/pip install --no-cache-dir '/src[notify,otel]'

FROM python
COPY --from=build /opt/sbx /opt/sbx
# A minimal Debian has no useradd.
RUN echo 'sbx:x:10001:10001::/var/lib/sbx:/usr/sbin/nologin' >> /etc/passwd \
    && echo 'sbx:x:10001:' >> /etc/group \
    && install -d -o sbx -g sbx -m 700 /var/lib/sbx
ENV PATH=/opt/sbx/bin:$PATH SBX_HOME=/var/lib/sbx
# A number, as Kubernetes cannot tell from a name that the user is not root.
USER 10001:10001
# The only folder that the daemon writes to.
VOLUME /var/lib/sbx
EXPOSE 3128 8080 9464
ENTRYPOINT ["sbx"]
# A container runtime waits 10 s after SIGTERM, unless it is told otherwise.
CMD ["daemon", "start", "--listen=0.0.0.0:3128", "--health=0.0.0.0:8080", "--drain=8s", "--log-stdout"]
