{{- define "deft.backupPod" -}}
{{- if not .volume }}{{ fail "backup.volume is required, unless backup.enabled is false" }}{{ end -}}
volumeMounts:
  - {name: backups, mountPath: /backups}
volumes:
  - {{ merge (dict "name" "backups") .volume | toJson }}
{{- end -}}

{{- /* Old backups go only once the new one is whole. */ -}}
{{- define "deft.backupScript" -}}
cd /backups
deft admin backup "registry-$(date --utc +%Y%m%dT%H%M%SZ).backup"
ls registry-*.backup | head --lines=-{{ .keep }} | xargs --no-run-if-empty rm --verbose
{{- end -}}

{{- if .Values.backup.enabled }}
{{- $pod := include "deft.backupPod" .Values.backup -}}
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "deft.metadata" (list $ "backup") | nindent 2 }}
spec:
  schedule: {{ quote .Values.backup.schedule }}
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec: {{- include "deft.jobSpec" (list $ "backup" (include "deft.backupScript" .Values.backup) $pod) | nindent 6 }}

{{- with .Values.backup.restore }}
{{- $script := printf "deft admin restore /backups/%s" (include "deft.word" .) }}
---
{{ include "deft.job" (list $ "restore" (include "deft.jobSpec" (list $ "backup" $script $pod))) }}
{{- end }}
{{- end }}
