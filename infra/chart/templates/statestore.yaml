{{- if .Values.stateStore.type }}
{{- $reaction := include "drasi-workflows.reaction" . | fromJson }}
{{- $metadata := .Values.stateStore.metadata }}
{{- $names := list }}
{{- range $metadata }}{{ $names = append $names (lower .name) }}{{ end }}
{{- /* Dapr's default prefix is the app id, and then a change of host or route would lose the ledger. */}}
{{- if not (has "keyprefix" $names) }}
{{- $metadata = append $metadata (dict "name" "keyPrefix" "value" "name") }}
{{- end }}
apiVersion: dapr.io/v1alpha1
kind: Component
metadata:
  name: {{ quote $reaction.stateStore }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "drasi-workflows.labels" . | nindent 4 }}
scopes: [{{ quote $reaction.appId }}]
spec:
  type: {{ .Values.stateStore.type }}
  version: {{ .Values.stateStore.version }}
  metadata:
    {{- toYaml $metadata | nindent 4 }}
{{- end }}
