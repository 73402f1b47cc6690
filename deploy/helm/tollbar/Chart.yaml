apiVersion: v2
name: tollbar
description: A zero-trust gate for AI agents' tool calls
type: application
version: 0.1.0
kubeVersion: ">=1.30.0-0" # for a preStop hook that sleeps without a shell
