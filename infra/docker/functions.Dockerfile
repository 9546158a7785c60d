# The function app on Microsoft's Functions host. Build it from the folder of function_app.py.
FROM mcr.microsoft.com/azure-functions/python:4-python3.13

WORKDIR /home/site/wwwroot
COPY requirements.txt *.whl ./
# Where Azure puts an app's packages. There the worker keeps our gRPC and protobuf apart from its own.
RUN python -m pip install --no-cache-dir --target .python_packages/lib/site-packages -r requirements.txt

COPY . ./
COPY infra/docker/drasi-workflows /usr/local/bin/

# The host writes keys and logs to these folders. The code stays root's.
RUN install -d -o 65532 -g 65532 /home/.aspnet /home/data /home/LogFiles /azure-functions-host/Secrets
USER 65532:65532
ENV ASPNETCORE_URLS=http://+:8080
ENV AzureWebJobsScriptRoot=/home/site/wwwroot
ENV AzureFunctionsJobHost__Logging__Console__IsEnabled=true
EXPOSE 8080
# The base image starts the host from a shell, which does not pass SIGTERM on.
CMD ["/azure-functions-host/Microsoft.Azure.WebJobs.Script.WebHost"]
