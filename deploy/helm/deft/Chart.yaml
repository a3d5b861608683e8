apiVersion: v2
name: deft
description: AI agents with signed skills, run in a sandbox
type: application
version: 0.1.0
appVersion: 0.1.0
# The first in which `hostUsers` and `procMount` need no feature gate.
kubeVersion: ">=1.33.0-0"
