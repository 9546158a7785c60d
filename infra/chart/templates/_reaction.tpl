{{/* What the chart needs from the Reaction document, as JSON. Its names match in any letter case. */}}
{{- define "drasi-workflows.reaction" -}}
{{- $text := required "reaction: pass the Reaction document with --set-file reaction=reaction.yaml." .Values.reaction -}}
{{- $document := include "drasi-workflows.lowerKeys" (fromYaml $text) | fromJson -}}
{{- if not (and $document.name (kindIs "map" $document.spec)) -}}
  {{- fail "reaction: this is no Reaction document with a name and a spec. Pass the file with --set-file, and run `drasi-workflows check` on it." -}}
{{- end -}}
{{- $spec := include "drasi-workflows.lowerKeys" $document.spec | fromJson -}}
{{- $properties := include "drasi-workflows.lowerKeys" ($spec.properties | default dict) | fromJson -}}
{{- $route := "shared" -}}
{{- $appId := .Values.owner.appId -}}
{{- if or $properties.workflowbinding $properties.workflowappid -}}
  {{- $route = empty $properties.workflowbinding | ternary "crossApp" "binding" -}}
  {{- $appId = eq .Values.host "drasi" | ternary (printf "%s-reaction" $document.name) .Release.Name -}}
{{- end -}}
{{- dict
  "name" $document.name
  "route" $route
  "appId" $appId
  "stateStore" $properties.statestorename
  "binding" $properties.workflowbinding
  "ownerAppId" ($properties.workflowappid | default .Values.owner.appId)
  "ownerNamespace" (.Values.owner.namespace | default .Release.Namespace)
  "ownerService" (printf "%s-%s" .Release.Name (.Release.Namespace | sha256sum | trunc 6))
  | toJson -}}
{{- end }}

{{- define "drasi-workflows.lowerKeys" -}}
{{- $lowered := dict -}}
{{- range $key, $value := . }}{{ $_ := set $lowered (lower $key) $value }}{{ end -}}
{{- toJson $lowered -}}
{{- end }}
