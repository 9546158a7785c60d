{{- if ne .Values.host "drasi" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "drasi-workflows.metadata" . | nindent 2 }}
  {{- with .Values.queue.workloadIdentity.clientId }}
  annotations:
    azure.workload.identity/client-id: {{ quote . }}
  {{- end }}
automountServiceAccountToken: false
{{- end }}
