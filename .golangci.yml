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
        rules:
          files:
            - "!$test"
            - "${base-path}/approvals/*.go"
            - "${base-path}/budgets/*.go"
            - "${base-path}/graph/*.go"
            - "${base-path}/harness/*.go"
            - "${base-path}/internal/graphs/planner/*.go"
            - "${base-path}/internal/graphs/schedule/*.go"
            - "${base-path}/model/*.go"
            - "${base-path}/watch/*.go"
          deny:
            - {pkg: go.temporal.io, desc: rules are free of Temporal}
            - {pkg: database/sql, desc: rules are free of SQL}
            - {pkg: github.com/belay/belay/internal/store, desc: rules are free of SQL}
            - {pkg: github.com/anthropics, desc: provider types stay in their adapters}
            - {pkg: github.com/ollama, desc: provider types stay in their adapters}
            - {pkg: github.com/openai, desc: provider types stay in their adapters}
            - {pkg: google.golang.org/api, desc: provider types stay in their adapters}
        adapters:
          files: ["!$test", "${base-path}/abilities/**", "${base-path}/model/**", "${base-path}/watch/**"]
          deny:
            - {pkg: github.com/belay/belay/internal/activities, desc: adapters do not know the runtime}
            - {pkg: github.com/belay/belay/workflows, desc: adapters do not know the runtime}
        activities:
          files: ["!$test", "${base-path}/internal/activities/**"]
          deny:
            - {pkg: github.com/belay/belay/workflows, desc: share types through internal/wire}
        workflows:
          files: ["!$test", "${base-path}/workflows/**"]
          deny:
            - {pkg: database/sql, desc: workflows do no I/O}
            - {pkg: net, desc: workflows do no I/O}
            - {pkg: os, desc: workflows do no I/O}
            - {pkg: github.com/belay/belay/abilities, desc: workflows use no adapters}
            - {pkg: github.com/belay/belay/internal/activities, desc: share types through internal/wire}
            - {pkg: github.com/belay/belay/internal/store, desc: workflows do no I/O}
            - {pkg: github.com/belay/belay/model/, desc: workflows use no adapters}
            - {pkg: github.com/belay/belay/watch/, desc: workflows use no adapters}
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
