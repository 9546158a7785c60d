# `drasi-workflows run` with no Functions host, and your workflow apps. Build it from the project's root.
FROM python:3.13-slim

WORKDIR /opt/app
COPY requirements.txt *.whl ./
RUN python -m pip install --no-cache-dir -r requirements.txt

COPY . ./

USER 65532:65532
ENV PYTHONUNBUFFERED=1
ENTRYPOINT ["drasi-workflows"]
# Drasi cannot pass arguments, so the default is the native reaction. Its sidecar calls over loopback.
CMD ["run", "--listen", "8080"]
