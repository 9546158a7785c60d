{{- $reaction := include "drasi-workflows.reaction" . | fromJson }}
{{- if eq $reaction.route "binding" }}
apiVersion: dapr.io/v1alpha1
kind: Component
metadata:
  name: {{ quote $reaction.binding }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- include "drasi-workflows.labels" . | nindent 4 }}
scopes: [{{ quote $reaction.appId }}]
spec:
  type: bindings.http
  version: v1
  metadata:
    - name: url
      value: http://{{ $reaction.ownerService }}.{{ $reaction.ownerNamespace }}.svc:3500/v1.0/workflows/dapr
    - name: securityTokenHeader
      value: dapr-api-token
    - name: securityToken
      secretKeyRef:
        name: {{ quote .Values.owner.tokenSecret }}
        key: token
{{- end }}
