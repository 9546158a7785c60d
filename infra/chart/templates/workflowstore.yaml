{{- if .Values.workflowStore.type }}
{{- $reaction := include "drasi-workflows.reaction" . | fromJson }}
{{- $scopes := keys .Values.workers }}
{{- /* A cross-app call needs an actor state store in the caller's sidecar too. */}}
{{- if eq $reaction.route "crossApp" }}{{ $scopes = append $scopes $reaction.appId }}{{ end }}
apiVersion: dapr.io/v1alpha1
kind: Component
metadata:
  name: {{ quote .Values.workflowStore.name }}
  namespace: {{ quote $reaction.ownerNamespace }}
  labels:
    {{- include "drasi-workflows.labels" . | nindent 4 }}
scopes: {{ sortAlpha $scopes | toJson }}
spec:
  type: {{ .Values.workflowStore.type }}
  version: {{ .Values.workflowStore.version }}
  metadata:
    {{- append .Values.workflowStore.metadata (dict "name" "actorStateStore" "value" "true") | toYaml | nindent 4 }}
{{- end }}
