{{- if ne .Values.host "drasi" }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "drasi-workflows.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "drasi-workflows.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- toYaml .Values.allowIngress | nindent 4 }}
{{- end }}
