{{- $reaction := include "drasi-workflows.reaction" . | fromJson }}
{{- if eq .Values.host "drasi" }}
# From Dapr 1.17 on, Redis pub/sub drops a message that it cannot deliver, as while the reaction restarts.
apiVersion: dapr.io/v1alpha1
kind: Resiliency
metadata:
  name: {{ quote $reaction.appId }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "drasi-workflows.labels" . | nindent 4 }}
scopes: [{{ quote $reaction.appId }}]
spec:
  policies:
    retries:
      untilDelivered: {policy: constant, duration: 1s, maxRetries: -1}
  targets:
    components:
      {{ printf "drasi-pubsub-%s" $reaction.name | quote }}:
        inbound: {retry: untilDelivered}
{{- end }}
