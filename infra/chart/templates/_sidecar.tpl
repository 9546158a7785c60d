{{/* The pod annotations that configure the Dapr sidecar. There is no app port: the sidecar never calls us. */}}
{{- define "drasi-workflows.sidecar" -}}
dapr.io/enabled: "true"
dapr.io/app-id: {{ (include "drasi-workflows.reaction" . | fromJson).appId | quote }}
# Both containers get SIGTERM at once, and the messages in flight still need the sidecar.
dapr.io/block-shutdown-duration: 30s
# Dapr's operator resolves secretKeyRefs, so the pod needs no access to the Kubernetes API.
dapr.io/disable-builtin-k8s-secret-store: "true"
dapr.io/sidecar-seccomp-profile-type: RuntimeDefault
{{- range $kind, $quantities := .Values.sidecarResources }}
{{- range $resource, $quantity := $quantities }}
dapr.io/sidecar-{{ $resource }}-{{ trimSuffix "s" $kind }}: {{ quote $quantity }}
{{- end }}
{{- end }}
{{- end }}
