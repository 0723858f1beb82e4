version: "2"

run:
  timeout: 10m

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - makezero
    - misspell
    - nolintlint
    - reassign
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        model:
          files: ["**/internal/table/**", "**/internal/text/**", "**/internal/staging/**", "**/internal/trace/**", "**/internal/metric/**", "**/internal/job/**", "**/internal/result/**", "!$test", "!**/*test/*.go"]
          list-mode: lax
          deny: [{pkg: longpole/, desc: see the packages in docs/architecture.md}]
          allow:
            - longpole/internal/table
            - longpole/internal/text
            - longpole/internal/staging
            - longpole/internal/trace
            - longpole/internal/metric
            - longpole/internal/job
            - longpole/internal/result
        input:
          files: ["**/internal/format/**", "**/internal/source/**", "!$test", "!**/*test/*.go"]
          list-mode: lax
          deny: [{pkg: longpole/, desc: see the packages in docs/architecture.md}]
          allow:
            - longpole/internal/table
            - longpole/internal/text
            - longpole/internal/staging
            - longpole/internal/trace
            - longpole/internal/metric
            - longpole/internal/job
            - longpole/internal/result
            - longpole/internal/format
            - longpole/internal/source
            - longpole/internal/record/journal
            - longpole/internal/cluster/scratch
            - longpole/internal/cluster/machine
        analysis:
          files: ["**/internal/analysis/**", "**/internal/diagnosis/**", "**/internal/usermetric/**", "!$test", "!**/*test/*.go"]
          list-mode: lax
          deny: [{pkg: longpole/, desc: see the packages in docs/architecture.md}]
          allow:
            - longpole/internal/table
            - longpole/internal/text
            - longpole/internal/staging
            - longpole/internal/trace
            - longpole/internal/metric
            - longpole/internal/job
            - longpole/internal/result
            - longpole/internal/analysis
            - longpole/internal/diagnosis
            - longpole/internal/usermetric
        kinds:
          files: ["**/internal/analysis/scan/**", "**/internal/analysis/critpath/**", "**/internal/analysis/delay/**", "**/internal/analysis/replay/**", "!$test", "!**/*test/*.go"]
          deny:
            - {pkg: longpole/internal/analysis/sync, desc: the analyses know no kind}
            - {pkg: longpole/internal/analysis/match, desc: the analyses know no kind}
            - {pkg: longpole/internal/analysis/dependency, desc: the analyses know no kind}
        pipeline:
          files: ["**/internal/pipeline/**", "!$test", "!**/*test/*.go"]
          list-mode: lax
          deny: [{pkg: longpole/, desc: see the packages in docs/architecture.md}]
          allow:
            - longpole/internal/table
            - longpole/internal/text
            - longpole/internal/staging
            - longpole/internal/trace
            - longpole/internal/metric
            - longpole/internal/job
            - longpole/internal/result
            - longpole/internal/format
            - longpole/internal/source
            - longpole/internal/analysis
            - longpole/internal/cluster/scratch
            - longpole/internal/cluster/machine
        roles:
          files: ["**/coordinator/*.go", "**/worker/*.go", "**/storage/*.go", "**/internal/cluster/**", "**/internal/record/**", "!$test", "!**/*test/*.go"]
          deny:
            - {pkg: longpole/internal/service, desc: a job knows nothing of those who ask for it}
            - {pkg: longpole/internal/cli, desc: a job knows nothing of those who ask for it}
            - {pkg: longpole/internal/view/web, desc: a job knows nothing of those who ask for it}
            - {pkg: longpole/internal/view/report, desc: a job knows nothing of those who ask for it}
            - {pkg: longpole/internal/testing, desc: a job knows nothing of those who ask for it}
        views:
          files: ["**/internal/service/**", "**/internal/view/**", "!$test", "!**/*test/*.go"]
          deny:
            - {pkg: longpole/internal/cli, desc: only the command imports it}
            - {pkg: longpole/internal/testing, desc: only the command imports it}
    errcheck:
      exclude-functions:
        # A bufio.Writer keeps its first error for Flush.
        - (*bufio.Writer).Write
        - (*bufio.Writer).WriteByte
        - (*bufio.Writer).WriteString
    nolintlint:
      require-explanation: true
      require-specific: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable:
    - gofmt
