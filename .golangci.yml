version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  disable:
    - govet # make lint runs go vet itself
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
  settings:
    misspell:
      ignore-rules: [cancelled, cancelling]
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: error-naming
        - name: error-return
        - name: exported
          arguments: [disableStutteringCheck, disableChecksOnMethods]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: var-naming
    # Imports run downwards only. An entry covers every path that starts with it, unless it ends
    # in $. A file must pass every rule that names it.
    depguard:
      rules:
        embedded-server:
          files: ["!**/local/**"]
          deny:
            - {pkg: go.temporal.io/server, desc: only package local embeds the server}
            - {pkg: github.com/temporalio/ui-server, desc: only package local embeds the UI}
        no-local-host:
          files: ["!$test", "!**/local/**", "!**/cmd/starter/**", "!**/examples/**", "!**/test/bench/**"]
          deny:
            - {pkg: github.com/belay/belay/local, desc: it links the Temporal server}
        no-test-code:
          files: ["!$test", "!${base-path}/test/**", "!${base-path}/internal/testkit/**"]
          deny:
            - {pkg: github.com/belay/belay/internal/testkit, desc: product code does not import test code}
            - {pkg: github.com/belay/belay/test/, desc: product code does not import test code}

        # The packages at the bottom know nothing of agents.
        basics:
          list-mode: strict
          files:
            - "!$test"
            - "${base-path}/internal/config/**"
            - "${base-path}/internal/text/**"
            - "${base-path}/internal/exec/**"
            - "${base-path}/internal/files/**"
            - "${base-path}/internal/runid/**"
            - "${base-path}/internal/toolname/**"
          allow:
            - $gostd
            - cel.dev/
            - github.com/bmatcuk/doublestar
            - github.com/gofrs/flock
            - github.com/google/
            - github.com/landlock-lsm/
            - github.com/tidwall/
            - go.yaml.in/
            - golang.org/x/
            - google.golang.org/protobuf
            - github.com/belay/belay/internal/config/
            - github.com/belay/belay/internal/text/
            - github.com/belay/belay/internal/exec/
            - github.com/belay/belay/internal/files/

        # Rules are plain functions, free of Temporal, SQL and provider SDKs.
        rules:
          list-mode: strict
          files:
            - "!$test"
            - "${base-path}/approvals/*.go"
            - "${base-path}/budgets/*.go"
            - "${base-path}/graph/*.go"
            - "${base-path}/harness/*.go"
            - "${base-path}/model/*.go"
            - "${base-path}/model/endpoint/*.go"
            - "${base-path}/watch/*.go"
            - "${base-path}/internal/graphs/**"
            - "${base-path}/internal/binding/**"
          allow:
            - $gostd
            - github.com/bmatcuk/doublestar
            - github.com/google/jsonschema-go
            - mvdan.cc/sh
            - github.com/belay/belay/approvals
            - github.com/belay/belay/budgets
            - github.com/belay/belay/graph
            - github.com/belay/belay/harness
            - github.com/belay/belay/model$
            - github.com/belay/belay/watch$
            - github.com/belay/belay/internal/graphs/
            - github.com/belay/belay/internal/runid
            - github.com/belay/belay/internal/toolname
            - github.com/belay/belay/internal/config/
            - github.com/belay/belay/internal/text/
          deny:
            - {pkg: database/sql, desc: rules are free of SQL}

        # Adapters bring their own libraries. Of Belay, they may use the rules and the basics.
        adapters:
          list-mode: lax
          files:
            - "!$test"
            - "${base-path}/abilities/**"
            - "${base-path}/model/*/**"
            - "${base-path}/watch/*/**"
            - "${base-path}/internal/providers/**"
          deny:
            - {pkg: github.com/belay/belay, desc: adapters do not know the engine}
            - {pkg: go.temporal.io, desc: adapters do not know the engine}
          allow:
            - github.com/belay/belay/abilities/
            - github.com/belay/belay/approvals
            - github.com/belay/belay/budgets
            - github.com/belay/belay/graph
            - github.com/belay/belay/harness
            - github.com/belay/belay/model
            - github.com/belay/belay/watch
            - github.com/belay/belay/internal/exec/
            - github.com/belay/belay/internal/files/ignore
            - github.com/belay/belay/internal/httpserver
            - github.com/belay/belay/internal/providers/
            - github.com/belay/belay/internal/toolname
            - github.com/belay/belay/internal/config/
            - github.com/belay/belay/internal/text/

        # The store holds data, and decides nothing.
        store:
          list-mode: strict
          files:
            - "!$test"
            - "${base-path}/internal/store/**"
          allow:
            - $gostd
            - github.com/gofrs/flock
            - github.com/google/uuid
            - github.com/jackc/pgx
            - github.com/pressly/goose
            - go.temporal.io/
            - golang.org/x/sys
            - modernc.org/sqlite
            - github.com/belay/belay/approvals
            - github.com/belay/belay/budgets
            - github.com/belay/belay/graph
            - github.com/belay/belay/harness
            - github.com/belay/belay/model$
            - github.com/belay/belay/watch$
            - github.com/belay/belay/internal/files/
            - github.com/belay/belay/internal/graphs/drivername
            - github.com/belay/belay/internal/runid
            - github.com/belay/belay/internal/store
            - github.com/belay/belay/internal/suspend
            - github.com/belay/belay/internal/wire
            - github.com/belay/belay/internal/config/
            - github.com/belay/belay/internal/text/

        # Workflow code is deterministic, and shares types with activities only through internal/wire.
        workflows:
          list-mode: strict
          files:
            - "!$test"
            - "${base-path}/workflows/**"
            - "${base-path}/internal/wire/**"
          allow:
            - $gostd
            - go.temporal.io/
            - github.com/belay/belay/approvals
            - github.com/belay/belay/budgets
            - github.com/belay/belay/graph
            - github.com/belay/belay/harness
            - github.com/belay/belay/model$
            - github.com/belay/belay/watch$
            - github.com/belay/belay/internal/graphs/drivername
            - github.com/belay/belay/internal/runid
            - github.com/belay/belay/internal/text/
            - github.com/belay/belay/internal/wire
          deny:
            - {pkg: database/sql, desc: workflows do no I/O}
            - {pkg: net, desc: workflows do no I/O}
            - {pkg: os, desc: workflows do no I/O}

        # Activities know neither the workflows nor the client.
        activities:
          list-mode: strict
          files:
            - "!$test"
            - "${base-path}/activities/**"
          allow:
            - $gostd
            - go.temporal.io/
            - github.com/dustin/go-humanize
            - go.uber.org/zap
            - google.golang.org/grpc/codes
            - github.com/belay/belay/activities/
            - github.com/belay/belay/abilities/sources
            - github.com/belay/belay/approvals
            - github.com/belay/belay/budgets
            - github.com/belay/belay/graph
            - github.com/belay/belay/harness
            - github.com/belay/belay/model$
            - github.com/belay/belay/watch$
            - github.com/belay/belay/internal/binding
            - github.com/belay/belay/internal/exec/git
            - github.com/belay/belay/internal/graphs/
            - github.com/belay/belay/internal/health
            - github.com/belay/belay/internal/providers$
            - github.com/belay/belay/internal/providers/catalogue
            - github.com/belay/belay/internal/providers/meter
            - github.com/belay/belay/internal/files/
            - github.com/belay/belay/internal/runid
            - github.com/belay/belay/internal/store
            - github.com/belay/belay/internal/telemetry
            - github.com/belay/belay/internal/toolname
            - github.com/belay/belay/internal/watcher
            - github.com/belay/belay/internal/wire
            - github.com/belay/belay/internal/config/
            - github.com/belay/belay/internal/text/

        # Within activities, a package may import only the levels below its own.
        activities-level-1:
          list-mode: lax
          files: ["!$test", "${base-path}/activities/internal/{step,window}/*.go"]
          deny: [{pkg: github.com/belay/belay/activities, desc: it is not on a lower level}]
        activities-level-2:
          list-mode: lax
          files: ["!$test", "${base-path}/activities/internal/{runenv,transcript,graphstate}/*.go"]
          deny: [{pkg: github.com/belay/belay/activities, desc: it is not on a lower level}]
          allow:
            - github.com/belay/belay/activities/internal/step
            - github.com/belay/belay/activities/internal/window
        activities-level-3:
          list-mode: lax
          files: ["!$test", "${base-path}/activities/internal/{changes,continuation,finish}/*.go"]
          deny: [{pkg: github.com/belay/belay/activities, desc: it is not on a lower level}]
          allow:
            - github.com/belay/belay/activities/internal/step
            - github.com/belay/belay/activities/internal/window
            - github.com/belay/belay/activities/internal/runenv
            - github.com/belay/belay/activities/internal/transcript
            - github.com/belay/belay/activities/internal/graphstate
            - github.com/belay/belay/activities/internal/changes
        activities-level-4:
          list-mode: lax
          files: ["!$test", "${base-path}/activities/internal/{modelcall,toolcall}/*.go"]
          deny: [{pkg: github.com/belay/belay/activities, desc: it is not on a lower level}]
          allow:
            - github.com/belay/belay/activities/internal/step
            - github.com/belay/belay/activities/internal/window
            - github.com/belay/belay/activities/internal/runenv
            - github.com/belay/belay/activities/internal/transcript
            - github.com/belay/belay/activities/internal/graphstate
            - github.com/belay/belay/activities/internal/changes
            - github.com/belay/belay/activities/internal/continuation
            - github.com/belay/belay/activities/internal/finish
        activities-level-5:
          list-mode: lax
          files: ["!$test", "${base-path}/activities/internal/{turn,inputs,graphrun,maintenance}/*.go"]
          deny: [{pkg: github.com/belay/belay/activities, desc: it is not on a lower level}]
          allow:
            - github.com/belay/belay/activities/internal/step
            - github.com/belay/belay/activities/internal/window
            - github.com/belay/belay/activities/internal/runenv
            - github.com/belay/belay/activities/internal/transcript
            - github.com/belay/belay/activities/internal/graphstate
            - github.com/belay/belay/activities/internal/changes
            - github.com/belay/belay/activities/internal/continuation
            - github.com/belay/belay/activities/internal/finish
            - github.com/belay/belay/activities/internal/modelcall
            - github.com/belay/belay/activities/internal/toolcall

        # Only the root package puts the engine together, and only commands sit above the front ends.
        engine-is-private:
          files: ["!$test", "!${base-path}/*.go", "!${base-path}/activities/**"]
          deny:
            - {pkg: github.com/belay/belay/activities, desc: use package belay}
        front-ends:
          files: ["!$test", "!${base-path}/cmd/**", "!${base-path}/internal/{cli,workercmd}/**", "!${base-path}/test/**"]
          deny:
            - {pkg: github.com/belay/belay/internal/cli, desc: only commands import the command line}
            - {pkg: github.com/belay/belay/internal/workercmd, desc: only commands import the worker's program}
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
