{{- if ne .Values.host "drasi" }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "drasi-workflows.metadata" . | nindent 2 }}
data:
  {{- dict "reaction.yaml" .Values.reaction | toYaml | nindent 2 }}
{{- end }}
