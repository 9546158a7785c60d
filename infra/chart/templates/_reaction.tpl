{{/* What the chart needs from the Reaction document, as JSON. Its names match in any letter case. */}}
{{- define "drasi-workflows.reaction" -}}
{{- $text := required "reaction: pass the Reaction document with --set-file reaction=reaction.yaml." .Values.reaction -}}
{{- $name := "" -}}
{{- $spec := dict -}}
{{- /* The file may hold other Drasi resources too. */ -}}
{{- range regexSplit "(?m)^---.*$" $text -1 -}}
  {{- $document := include "drasi-workflows.lowerKeys" (fromYaml .) | fromJson -}}
  {{- if kindIs "map" $document.spec -}}
    {{- $found := include "drasi-workflows.lowerKeys" $document.spec | fromJson -}}
    {{- $kind := $found.kind | default "" | lower -}}
    {{- if or (eq $kind "daprworkflows") (not (or $kind $spec)) -}}
      {{- $name = $document.name -}}
      {{- $spec = $found -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- if not $spec -}}
  {{- fail "reaction: this holds no Reaction of the kind DaprWorkflows. Pass the file with --set-file, and run `drasi-workflows check` on it." -}}
{{- end -}}
{{- $properties := include "drasi-workflows.lowerKeys" ($spec.properties | default dict) | fromJson -}}
{{- range $option := list "StateStoreName" "WorkflowBinding" "WorkflowAppId" -}}
  {{- if kindIs "map" (get $properties (lower $option)) -}}
    {{- fail (printf "reaction: the chart needs the value of %s. Write it as plain text." $option) -}}
  {{- end -}}
{{- end -}}
{{- $route := "shared" -}}
{{- $appId := .Values.owner.appId -}}
{{- if or $properties.workflowbinding $properties.workflowappid -}}
  {{- $route = empty $properties.workflowbinding | ternary "crossApp" "binding" -}}
  {{- $appId = .Release.Name -}}
{{- end -}}
{{- if eq .Values.host "drasi" -}}
  {{- $appId = required "reaction: under Drasi the Reaction needs a name." $name | printf "%s-reaction" -}}
{{- end -}}
{{- dict
  "name" $name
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
