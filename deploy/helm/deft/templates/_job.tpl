{{/* A job's spec. Takes (list $ PART SCRIPT OWN). The script runs with a platform-admin's token. */}}
{{- define "deft.jobSpec" -}}
{{- $ := first . -}}
{{- $part := index . 1 -}}
{{- $token := printf "DEFT_DIR=/etc/deft deft token --tenant %s --user deft-%s" (include "deft.word" $.Values.seed.tenant) $part -}}
{{- $script := printf "DEFT_TOKEN=$(%s \\\n  --role publisher --role namespace-admin --role platform-admin)\nexport DEFT_TOKEN\n%s\n" $token (index . 2) -}}
{{- $own := last . | fromYaml -}}
{{- $_ := set $own "pod" (dict "restartPolicy" "Never") -}}
{{- $_ := set $own "container" (dict "command" (list "sh" "-ec" $script)) -}}
{{- $_ := set $own "env" (list (dict "name" "DEFT_DIR" "value" "/etc/deft/config")) -}}
# The waits between these attempts come to over twenty minutes, for a registry that is still starting.
backoffLimit: 8
activeDeadlineSeconds: 3600
template: {{- include "deft.pod" (list $ $part (toYaml $own)) | nindent 2 }}
{{- end }}

{{/*
A job that runs once. Takes (list $ NAME SPEC). A Job cannot be changed, so a new spec gets a new name.
It is not a hook, which would hold up an install for as long as any pod is not ready.
*/}}
{{- define "deft.job" -}}
{{- $job := slice . 0 2 -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "deft.name" $job }}-{{ last . | sha256sum | trunc 8 }}
  namespace: {{ (first .).Release.Namespace | quote }}
  labels: {{- include "deft.labels" $job | nindent 4 }}
spec: {{- last . | nindent 2 }}
{{- end }}

{{/* Takes a string, and quotes it for the shell. */}}
{{- define "deft.word" -}}
'{{ replace "'" "'\\''" . }}'
{{- end }}
