// Package deploy has no code. It holds the Kubernetes manifests, the files that
// docker-compose.temporal.yml mounts, and their tests.
package deploy
