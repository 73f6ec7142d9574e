#!/bin/sh
# Creates the namespace and Belay's search attributes, unless they exist.
set -eu

namespace="${TEMPORAL_NAMESPACE:-default}"

# A new server, and then a new namespace, takes some seconds to answer.
patiently() {
	tries=60
	until "$@"; do
		tries=$((tries - 1))
		[ "$tries" -gt 0 ] || return 1
		sleep 2
	done
}

create_namespace() {
	temporal operator namespace describe --namespace "$namespace" >/dev/null 2>&1 ||
		temporal operator namespace create --namespace "$namespace" --retention 7d
}

patiently create_namespace
for name in BelayHarness BelayTenant BelaySession BelayState; do
	patiently temporal operator search-attribute create --namespace "$namespace" --name "$name" --type Keyword
done
