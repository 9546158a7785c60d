{{- define "drasi-workflows.podSecurity" -}}
runAsNonRoot: true
runAsUser: 65532
runAsGroup: 65532
seccompProfile:
  type: RuntimeDefault
{{- end }}

{{/* Where a pod may run, and how it pulls its image. */}}
{{- define "drasi-workflows.placement" -}}
{{- $optional := set (pick .Values "nodeSelector" "tolerations" "affinity") "imagePullSecrets" .Values.image.pullSecrets }}
{{- range $field, $value := $optional }}
{{- if $value }}
{{ dict $field $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}
