# From the repository's root: docker build -f deploy/Dockerfile -t cdi-monitor .
FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/cdi-monitor && /opt/cdi-monitor/bin/pip install --no-cache-dir '/source[fast]'

FROM python:3.13-slim
COPY --from=build /opt/cdi-monitor /opt/cdi-monitor
RUN useradd --uid 10001 --user-group --home-dir /var/lib/cdi-monitor --shell /usr/sbin/nologin cdi-monitor \
    && install -d -o cdi-monitor -g cdi-monitor -m 700 /var/lib/cdi-monitor
# The daemon refuses this address without CDI_TOKEN or CDI_TOKEN_FILE. It keeps its state in ./cdi-state.
ENV PATH=/opt/cdi-monitor/bin:$PATH CDI_LISTEN=0.0.0.0:9464
USER 10001:10001
WORKDIR /var/lib/cdi-monitor
VOLUME /var/lib/cdi-monitor
EXPOSE 9464
HEALTHCHECK --start-period=1m CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 9464); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["cdi-monitor"]
CMD ["run"]
