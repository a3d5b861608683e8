{{- define "deft.seedScript" -}}
{{- $namespace := include "deft.word" .namespace -}}
{{- with .policy -}}
printf %s {{ include "deft.word" (toJson .) }} >/tmp/policy.yaml
deft namespace set {{ $namespace }} /tmp/policy.yaml
{{ end -}}
status=0
{{- range .sources }}
deft skill publish {{ include "deft.word" .from }} --namespace {{ $namespace }}
  {{- with .ref }} --ref {{ include "deft.word" . }}{{ end }}
  {{- with .path }} --path {{ include "deft.word" . }}{{ end }} || status=1
{{- end }}
exit $status
{{- end -}}

{{- if .Values.seed.sources }}
{{- $spec := include "deft.jobSpec" (list $ "seed" (include "deft.seedScript" .Values.seed) "{}") }}
{{- include "deft.job" (list $ "seed" $spec) }}
{{- end }}
