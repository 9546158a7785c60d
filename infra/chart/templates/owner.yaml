{{- /* The binding's way to the owner's sidecar. Dapr's injector labels each pod with its app id. */}}
{{- $reaction := include "drasi-workflows.reaction" . | fromJson }}
{{- if eq $reaction.route "binding" }}
apiVersion: v1
kind: Service
metadata:
  name: {{ quote $reaction.ownerService }}
  namespace: {{ quote $reaction.ownerNamespace }}
  labels:
    {{- include "drasi-workflows.labels" . | nindent 4 }}
spec:
  selector:
    dapr.io/app-id: {{ quote $reaction.ownerAppId }}
  ports:
    - name: dapr-http
      port: 3500
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ quote $reaction.ownerService }}
  namespace: {{ quote $reaction.ownerNamespace }}
  labels:
    {{- include "drasi-workflows.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      dapr.io/app-id: {{ quote $reaction.ownerAppId }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {protocol: TCP, port: 3500}
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ quote .Release.Namespace }}
          podSelector:
            matchLabels:
              dapr.io/app-id: {{ quote $reaction.appId }}
    {{- if not .Values.owner.isolated }}
    # A pod's first policy closes all its ports. Reopen them, but for the sidecar's HTTP and gRPC APIs.
    - ports:
        - {protocol: TCP, port: 1, endPort: 3499}
        - {protocol: TCP, port: 3501, endPort: 50000}
        - {protocol: TCP, port: 50002, endPort: 65535}
        - {protocol: UDP}
    {{- end }}
{{- end }}
