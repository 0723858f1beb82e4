apiVersion: v2
name: longpole
description: Finds what made MPI runs slow, as a service with a queue and workers that scale
type: application
version: 0.1.0
kubeVersion: ">=1.25.0-0"
