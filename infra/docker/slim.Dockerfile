# `drasi-workflows run`, with no Functions host. Build it from the repository's root.
FROM python:3.13-slim

WORKDIR /opt/drasi-workflows
COPY requirements.txt ./
RUN python -m pip install --no-cache-dir -r requirements.txt

COPY . ./
RUN python -m pip install --no-cache-dir --no-deps .

USER 65532:65532
ENV PYTHONUNBUFFERED=1
ENTRYPOINT ["drasi-workflows"]
# Drasi cannot pass arguments, so the default is the native reaction. Its sidecar calls over loopback.
CMD ["run", "--listen", "8080"]
