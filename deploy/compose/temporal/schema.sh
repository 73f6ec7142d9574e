#!/bin/sh
# Creates Temporal's two databases, or brings them up to this image's version.
set -eu

migrate() {
	export SQL_DATABASE="$1"
	temporal-sql-tool create
	temporal-sql-tool setup-schema --version 0.0
	temporal-sql-tool update-schema --schema-dir "/etc/temporal/schema/postgresql/v12/$2/versioned"
}

migrate temporal temporal
migrate temporal_visibility visibility
