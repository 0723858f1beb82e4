openapi: 3.0.3
info:
  title: longpole
  version: "1"
  description: |
    Submit traces of MPI runs, follow the jobs and read their results. Times are seconds. Later releases may add
    routes, parameters and fields. A job is visible only to its owner and to administrators; to others it does not exist.
    If a response fails after it has begun, the connection is broken off.
security: [{bearer: []}]

paths:
  /healthz:
    get:
      operationId: getHealth
      summary: Says that the process is alive
      security: []
      responses:
        "200": {$ref: "#/components/responses/Text"}
  /readyz:
    get:
      operationId: getReadiness
      summary: Says whether this coordinator leads and can reach NATS
      security: []
      responses:
        "200": {$ref: "#/components/responses/Text"}
        "503": {$ref: "#/components/responses/Text"}
  /metrics:
    get:
      operationId: getMetrics
      summary: Prometheus metrics
      security: []
      responses:
        "200": {$ref: "#/components/responses/Text"}
  /api/v1/openapi.yaml:
    get:
      operationId: getSpecification
      summary: This file
      security: []
      responses:
        "200":
          description: The OpenAPI description.
          content: {application/yaml: {schema: {type: object}}}
  /api/v1/service:
    get:
      operationId: describeService
      summary: Who the caller is, and what the server offers
      responses:
        "200":
          description: The description.
          content: {application/json: {schema: {$ref: "#/components/schemas/Service"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/backup:
    get:
      operationId: getBackup
      summary: A backup of every stored job, for administrators
      responses:
        "200": {$ref: "#/components/responses/Bytes"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/uploads:
    post:
      operationId: uploadTrace
      summary: Submits a trace that comes with the request
      description: "The trace is kept with its job while there is room. Send `Expect: 100-continue` to be refused before sending the body."
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
        - name: Longpole-Trace-Digest
          in: header
          description: With a key, a hash of the trace of your own choice. If the key's job came with the same, the body is not read.
          schema: {type: string, maxLength: 64}
        - {name: whatif, in: query, description: "A WhatIf as JSON, to replay that job on this copy of its trace.", schema: {type: string}}
        - {name: filename, in: query, description: What the trace is called in reports., schema: {type: string}}
        - {name: name, in: query, description: The job's name., schema: {type: string}}
        - $ref: "#/components/parameters/Label"
        - {name: phase, in: query, schema: {type: string}}
        - {name: window, in: query, description: "FROM:TO, as for the command line.", schema: {type: string}}
        - {name: steps, in: query, description: "FIRST:LAST, as for the command line.", schema: {type: string}}
        - {name: correct_clocks, in: query, schema: {type: boolean, default: true}}
        - {name: waits, in: query, schema: {type: string, enum: [all, classic], default: all}}
        - {name: metrics, in: query, description: The text of a metrics file., schema: {type: string}}
        - {name: shards, in: query, schema: {type: integer, minimum: 0, maximum: 4096}}
      requestBody:
        required: true
        description: A .tar, .tar.gz, .tar.zst or .zip file that holds one trace.
        content: {application/octet-stream: {schema: {type: string, format: binary}}}
      responses:
        "200": {$ref: "#/components/responses/Known"}
        "201": {$ref: "#/components/responses/Created"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/jobs:
    post:
      operationId: submitJob
      summary: Submits a trace that the service can read
      parameters: [{$ref: "#/components/parameters/IdempotencyKey"}]
      requestBody:
        required: true
        description: At most 64 KiB. Unknown fields are refused.
        content: {application/json: {schema: {$ref: "#/components/schemas/Submission"}}}
      responses:
        "200": {$ref: "#/components/responses/Known"}
        "201": {$ref: "#/components/responses/Created"}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: listJobs
      summary: Lists jobs, newest first
      parameters:
        - {name: state, in: query, schema: {$ref: "#/components/schemas/State"}}
        - {name: owner, in: query, schema: {type: string}}
        - {name: name, in: query, schema: {type: string}}
        - $ref: "#/components/parameters/Label"
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: A page of jobs.
          content:
            application/json:
              schema:
                type: object
                required: [jobs]
                properties:
                  jobs: {type: array, items: {$ref: "#/components/schemas/Status"}}
                  next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/jobs/{job}:
    parameters: [{$ref: "#/components/parameters/Job"}]
    get:
      operationId: getJob
      summary: A job's status
      parameters:
        - name: wait
          in: query
          description: Holds the answer back until the job ends, for at most this many seconds.
          schema: {type: integer, minimum: 0, maximum: 600}
      responses:
        "200": {$ref: "#/components/responses/Status"}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteJob
      summary: Removes a job that has ended, with its result
      responses:
        "204": {description: It is gone.}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/jobs/{job}/events:
    parameters: [{$ref: "#/components/parameters/Job"}]
    get:
      operationId: watchJob
      summary: Follows a job to its end
      responses:
        "200":
          description: Server-sent events whose data is a Status. One comes at once, on changes, and at least every 15 s.
          content: {text/event-stream: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/jobs/{job}/cancel:
    parameters: [{$ref: "#/components/parameters/Job"}]
    post:
      operationId: cancelJob
      summary: Stops a job; one that has ended stays as it is
      responses:
        "200": {$ref: "#/components/responses/Status"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/jobs/{job}/whatif:
    parameters: [{$ref: "#/components/parameters/Analysis"}]
    post:
      operationId: submitWhatIf
      summary: Submits a job that predicts the run time after a change
      parameters: [{$ref: "#/components/parameters/IdempotencyKey"}]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/WhatIf"}}}
      responses:
        "200": {$ref: "#/components/responses/Known"}
        "201": {$ref: "#/components/responses/Created"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/jobs/{job}/summary:
    parameters: [{$ref: "#/components/parameters/Job"}]
    get:
      operationId: getSummary
      summary: What `longpole report --json` prints
      responses:
        "200":
          description: The summary.
          content: {application/json: {schema: {$ref: "#/components/schemas/Summary"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/jobs/{job}/report:
    parameters: [{$ref: "#/components/parameters/Job"}]
    get:
      operationId: getReport
      summary: What `longpole report` prints
      parameters:
        - {name: full, in: query, schema: {type: boolean}}
        - {name: width, in: query, schema: {type: integer, minimum: 40, maximum: 400, default: 100}}
      responses:
        "200": {$ref: "#/components/responses/Text"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/jobs/{job}/diff/{other}:
    parameters:
      - $ref: "#/components/parameters/Analysis"
      - {name: other, in: path, required: true, description: "Side B. Each side is a job, several with commas between them, or a name, which stands for all the runs that have it.", schema: {type: string}}
    get:
      operationId: getDiff
      summary: What `longpole diff --json` prints
      responses:
        "200":
          description: What changed from the first job to the other.
          content: {application/json: {schema: {$ref: "#/components/schemas/Diff"}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/jobs/{job}/export:
    parameters: [{$ref: "#/components/parameters/Analysis"}]
    get:
      operationId: getExport
      summary: What `longpole export` writes
      description: The parameters are that command's flags. One that does not apply to the format is refused.
      parameters:
        - {name: format, in: query, description: One of the service's export_formats., schema: {type: string, default: json}}
        - {name: metric, in: query, schema: {type: string}}
        - {name: ranks, in: query, schema: {type: string}}
        - {name: window, in: query, schema: {type: string}}
        - {name: near-critical, in: query, schema: {type: boolean}}
        - {name: nodes, in: query, schema: {type: integer}}
      responses:
        "200":
          description: The file, as an attachment.
          content: {"*/*": {}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/jobs/{job}/callpaths:
    parameters: [{$ref: "#/components/parameters/Analysis"}]
    get:
      operationId: listCallPaths
      summary: The call tree, parents first; path 0 is outside every region
      parameters: [{$ref: "#/components/parameters/Limit"}, {$ref: "#/components/parameters/Cursor"}]
      responses:
        "200":
          description: A page of call paths.
          content:
            application/json:
              schema:
                type: object
                required: [rows]
                properties:
                  rows: {type: array, items: {$ref: "#/components/schemas/CallPath"}}
                  next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/jobs/{job}/totals/{metric}:
    parameters: [{$ref: "#/components/parameters/Analysis"}, {$ref: "#/components/parameters/Metric"}]
    get:
      operationId: listTotals
      summary: A metric by call path, without zeros
      parameters: [{$ref: "#/components/parameters/Limit"}, {$ref: "#/components/parameters/Cursor"}]
      responses:
        "200":
          description: A page of totals.
          content:
            application/json:
              schema:
                type: object
                required: [rows]
                properties:
                  rows: {type: array, items: {$ref: "#/components/schemas/Total"}}
                  next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/jobs/{job}/cells/{metric}:
    parameters: [{$ref: "#/components/parameters/Analysis"}, {$ref: "#/components/parameters/Metric"}]
    get:
      operationId: listCells
      summary: A metric by rank, thread and call path, without zeros
      parameters:
        - $ref: "#/components/parameters/Rank"
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: A page of cells.
          content:
            application/json:
              schema:
                type: object
                required: [rows]
                properties:
                  rows: {type: array, items: {$ref: "#/components/schemas/Cell"}}
                  next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/jobs/{job}/waits:
    parameters: [{$ref: "#/components/parameters/Analysis"}]
    get:
      operationId: listWaits
      summary: Each wait that is linked to its cause; those of a rank come together
      parameters:
        - $ref: "#/components/parameters/Rank"
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/Cursor"
      responses:
        "200":
          description: A page of waits.
          content:
            application/json:
              schema:
                type: object
                required: [rows]
                properties:
                  rows: {type: array, items: {$ref: "#/components/schemas/Wait"}}
                  next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/jobs/{job}/tables:
    parameters: [{$ref: "#/components/parameters/Job"}]
    get:
      operationId: listTables
      summary: The names of the stored tables, for longpole's own client
      responses:
        "200":
          description: The names, sorted.
          content:
            application/json:
              schema:
                type: object
                required: [tables]
                properties: {tables: {type: array, items: {type: string}}}
        default: {$ref: "#/components/responses/Error"}
  /api/v1/jobs/{job}/pages:
    parameters: [{$ref: "#/components/parameters/Job"}]
    get:
      operationId: getPages
      summary: A table as it is stored, for longpole's own client
      description: |
        Keys and pages alternate, each after its length as a big-endian 32-bit number. The length 0xFFFFFFFF ends them.
        What a page holds belongs to the store's format.
      parameters:
        - {name: table, in: query, required: true, schema: {type: string}}
        - {name: from, in: query, description: Starts at the page that would hold this key, schema: {type: string, pattern: "^([0-9a-f]{2})*$"}}
      responses:
        "200": {$ref: "#/components/responses/Bytes"}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
  parameters:
    Job: {name: job, in: path, required: true, description: "An id, `last`, the name of only one job, or the start of only one id.", schema: {type: string}}
    Analysis:
      name: job
      in: path
      required: true
      description: An id, `last`, the name of only one job, or the start of only one id. A what-if job stands for the analysis that it replayed.
      schema: {type: string}
    Metric: {name: metric, in: path, required: true, example: late_sender, schema: {type: string}}
    Rank: {name: rank, in: query, description: Only this rank's rows., schema: {type: integer, minimum: 0}}
    Limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 1000}}
    Cursor: {name: cursor, in: query, description: The `next` of the page before., schema: {type: string}}
    Label: {name: label, in: query, description: KEY=VALUE., schema: {type: array, items: {type: string}}}
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      description: Makes the caller's later submissions of this trace with this key return the same job, for as long as it is kept. Another trace is a conflict.
      schema: {type: string, maxLength: 256}
  responses:
    Text:
      description: Plain text.
      content: {text/plain: {schema: {type: string}}}
    Bytes:
      description: A stream of bytes.
      content: {application/octet-stream: {schema: {type: string, format: binary}}}
    Status:
      description: The job's status.
      content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
    Created:
      description: The job was accepted, and will not be lost.
      headers: {Location: {required: true, schema: {type: string}}}
      content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
    Known:
      description: The job that already has this idempotency key.
      content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
    Error:
      description: |
        400 invalid, 401 unauthorized, 403 forbidden, 404 not_found, 405 wrong_method, 409 wrong_state or conflict, 410 trace_gone,
        413 too_large, 429 queue_full, 500 internal, 503 not_leader or unavailable. Try 429 and 503 again later.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
  schemas:
    Error:
      type: object
      required: [code, error]
      properties:
        code:
          type: string
          enum: [invalid, unauthorized, forbidden, not_found, wrong_method, wrong_state, trace_gone, too_large, queue_full,
            internal, not_leader, unavailable, conflict]
        error: {type: string, description: A sentence for the user.}
    Service:
      type: object
      required: [user, admin, max_upload, export_formats]
      properties:
        user: {type: string}
        admin: {type: boolean}
        max_upload: {type: integer, format: int64, description: In bytes.}
        export_formats: {type: array, items: {type: string}}
    Next: {type: string, description: The cursor of the next page. The last page has none.}
    State: {type: string, enum: [queued, running, done, failed, cancelled]}
    Labels: {type: object, maxProperties: 32, additionalProperties: {type: string, maxLength: 256}}
    Submission:
      type: object
      description: Needs either trace or whatif.
      properties:
        version: {type: integer, enum: [1]}
        trace: {type: string, description: "A path or an s3:// URL under one of the service's trace roots."}
        shards: {type: integer, minimum: 0, maximum: 4096}
        phase: {type: string}
        window: {$ref: "#/components/schemas/Window"}
        steps: {$ref: "#/components/schemas/Steps"}
        correct_clocks: {type: boolean, default: true, description: Corrects the clocks if they disagree. False keeps the recorded times.}
        waits: {type: string, enum: [all, classic], default: all, description: "The kinds of wait to follow. Classic is only MPI's messages and collectives."}
        metrics: {type: string, description: The text of a metrics file.}
        whatif: {$ref: "#/components/schemas/WhatIf"}
        name: {type: string, maxLength: 256}
        labels: {$ref: "#/components/schemas/Labels"}
        idempotency_key: {type: string, maxLength: 256}
    Request:
      type: object
      required: [trace]
      properties:
        trace: {type: string}
        shards: {type: integer}
        phase: {type: string}
        window: {$ref: "#/components/schemas/Window"}
        steps: {$ref: "#/components/schemas/Steps"}
        correct_clocks: {type: boolean}
        waits: {type: string, enum: [all, classic]}
        metrics: {type: string, description: The text of a metrics file.}
        whatif: {$ref: "#/components/schemas/WhatIf"}
    Steps:
      type: object
      description: Steps of the main loop, counted from 1. Both ends are included, and without last they run to the end.
      required: [first]
      properties:
        first: {type: integer, minimum: 1}
        last: {type: integer, minimum: 0}
    Window:
      type: object
      description: Counted from the start of the trace.
      properties:
        from: {type: number, minimum: 0}
        to: {type: number, minimum: 0, description: Left out for the end.}
    WhatIf:
      type: object
      properties:
        of: {type: string, description: The id of the job to replay. The whatif route takes it from its path.}
        trace: {type: string, description: "Where that job's trace is now, if it has moved."}
        fingerprint: {type: string, readOnly: true, description: "With the next four, what the job knows of its trace. Another trace is refused."}
        ranks: {type: integer, readOnly: true}
        events: {type: integer, format: int64, readOnly: true}
        end: {type: integer, format: int64, readOnly: true}
        runtime: {type: number, readOnly: true}
        speedups:
          type: array
          items:
            type: object
            required: [region, factor]
            properties:
              region: {type: string}
              factor: {type: number, description: 2 is twice as fast.}
              ranks:
                type: array
                items: {type: object, required: [first, last], properties: {first: {type: integer}, last: {type: integer}}}
        balance: {type: array, items: {type: string}, description: Regions whose work is spread evenly.}
        remove: {type: array, items: {type: string}, description: Communication calls that are left out.}
        instant: {type: array, items: {type: string}, description: Calls that take no time but their waiting.}
        eager: {type: array, items: {type: string}, description: Calls whose sends do not wait for their receives.}
        any_order: {type: array, items: {type: string}, description: Calls that take messages as they arrive.}
        no_sync: {type: array, items: {type: string}, description: Calls that return without waiting for the GPU.}
        ideal_network: {type: boolean}
        latency: {type: number, description: Added to each message and collective.}
        bandwidth: {type: number, description: In bytes a second.}
        workers: {type: integer, description: Of a master/worker run.}
        first_free: {type: boolean, description: Each task goes to the first free worker.}
        even_tasks: {type: boolean, description: All tasks have the same size.}
        faster_master: {type: integer, description: How many times as fast the master is.}
    Status:
      type: object
      required: [version, job, state, owner, submitted, request, progress]
      properties:
        version: {type: integer}
        job: {type: string}
        state: {$ref: "#/components/schemas/State"}
        owner: {type: string, description: Empty for a job that was stored without a service.}
        name: {type: string}
        labels: {$ref: "#/components/schemas/Labels"}
        idempotency_key: {type: string}
        trace_digest: {type: string, description: A hash of the trace that came with the key.}
        submitted: {type: string, format: date-time}
        started: {type: string, format: date-time}
        finished: {type: string, format: date-time}
        attempts: {type: integer}
        request: {$ref: "#/components/schemas/Request"}
        progress:
          type: object
          required: [stage, fraction]
          properties: {stage: {type: string}, fraction: {type: number, minimum: 0, maximum: 1}}
        error: {type: string, description: Why the job failed.}
        result:
          type: object
          required: [ranks, events, runtime]
          properties:
            ranks: {type: integer}
            events: {type: integer, format: int64}
            runtime: {type: number}
            fingerprint: {type: string}
            command: {$ref: "#/components/schemas/Command"}
            predicted: {type: number}
            finding: {type: string, description: The title of the best finding.}
    Command: {type: array, items: {type: string}, description: "The words of the command that longpole record ran, with secrets masked."}
    Names: {type: array, nullable: true, items: {type: string}}
    Ranks: {type: array, nullable: true, items: {type: integer}}
    Summary:
      type: object
      description: The command reference describes every field.
      required: [job, created, request, trace, ranks, events, shards, runtime, totals, warnings, structure, findings]
      additionalProperties: true
      properties:
        job: {type: string}
        created: {type: string, format: date-time}
        request: {$ref: "#/components/schemas/Request"}
        name: {type: string}
        command: {$ref: "#/components/schemas/Command"}
        trace: {type: string}
        fingerprint: {type: string, description: "A hash of the trace's content. Absent for a job of the first release."}
        unrecorded_ranks: {type: array, items: {type: integer}, description: "The ranks without any record. Absent if there are none."}
        rank_word: {type: string, description: "What the run's library calls a rank, such as task. Absent for MPI."}
        rank_names: {type: array, items: {type: string}, description: "The library's own name for each rank. Absent for MPI."}
        spawned: {type: integer, description: How many ranks another started during the run.}
        library: {type: string, description: "The message-passing library, such as PVM. Absent for MPI."}
        ranks: {type: integer}
        threads: {type: integer}
        events: {type: integer, format: int64}
        messages: {type: integer, format: int64}
        shards: {type: integer}
        runtime: {type: number}
        start_up: {type: number, description: The longest time before MPI_Init. Absent if unknown.}
        shut_down: {type: number, description: The longest time after MPI_Finalize. Absent if unknown.}
        init_and_finalize: {type: number, description: What those calls add beside the run time.}
        unexplained: {type: object, additionalProperties: true, description: Time in blocking calls whose cause the trace does not show.}
        cores: {type: object, additionalProperties: true, description: How the threads got their cores. Only for a run of longpole record.}
        predicted: {type: number, description: Only in a what-if job.}
        totals: {type: object, additionalProperties: {type: number}}
        warnings:
          type: array
          items:
            type: object
            required: [kind, count, message]
            properties: {kind: {type: string}, count: {type: integer, format: int64}, message: {type: string}}
        structure:
          type: object
          required: [kind]
          additionalProperties: true
          properties: {kind: {type: string}, description: {type: string}, masters: {$ref: "#/components/schemas/Ranks"}}
        findings: {type: array, items: {$ref: "#/components/schemas/Finding"}}
        waits: {$ref: "#/components/schemas/Hotspots"}
        causes: {$ref: "#/components/schemas/Hotspots"}
        critical_path: {$ref: "#/components/schemas/Hotspots"}
        gpus:
          type: object
          description: Only in a run whose GPUs were recorded.
          properties:
            count: {type: integer}
            streams: {type: integer}
            critical_path:
              type: object
              properties: {compute: {type: number}, copy: {type: number}, transfer: {type: number}, host: {type: number}, latency: {type: number}}
        teams:
          type: object
          description: Only in a run with teams of OpenMP threads.
          properties: {threads: {type: integer}, losses: {$ref: "#/components/schemas/Hotspots"}}
        metrics: {type: array, items: {type: object}, description: The values of a metrics file.}
        alerts: {type: array, items: {type: object}, description: The alerts of a metrics file.}
    Hotspots:
      type: array
      nullable: true
      items:
        type: object
        required: [callpath, seconds, ranks]
        additionalProperties: true
        properties:
          callpath: {$ref: "#/components/schemas/Names"}
          source: {type: string}
          metric: {type: string}
          seconds: {type: number}
          ranks: {$ref: "#/components/schemas/Ranks"}
    Finding:
      type: object
      nullable: true
      required: [kind, title, advice, callpath, ranks, cost, gain]
      additionalProperties: true
      properties:
        kind: {type: string}
        title: {type: string}
        evidence: {type: string}
        advice: {type: string}
        callpath: {$ref: "#/components/schemas/Names"}
        source: {type: string}
        ranks: {$ref: "#/components/schemas/Ranks"}
        cost: {type: number, description: Waiting summed over ranks.}
        gain: {type: number, description: The predicted cut in run time.}
    Diff:
      type: object
      required: [a, b, notes, runtime, efficiencies, waiting, wait_kinds, waits, critical_path, findings]
      properties:
        a: {$ref: "#/components/schemas/Run"}
        b: {$ref: "#/components/schemas/Run"}
        notes: {type: array, items: {type: string}, description: Sentences on how far the comparison can be trusted.}
        caveats: {type: array, items: {type: string}, description: "The notes of the jobs' own reports."}
        runtime: {$ref: "#/components/schemas/Pair"}
        start_up: {$ref: "#/components/schemas/Pair"}
        shut_down: {$ref: "#/components/schemas/Pair"}
        unexplained: {$ref: "#/components/schemas/Pair"}
        efficiencies: {type: object, additionalProperties: {$ref: "#/components/schemas/Pair"}}
        waiting: {$ref: "#/components/schemas/Pair"}
        wait_kinds: {type: object, additionalProperties: {$ref: "#/components/schemas/Pair"}}
        waits: {$ref: "#/components/schemas/Changes"}
        critical_path: {$ref: "#/components/schemas/Changes"}
        findings:
          type: array
          items:
            type: object
            required: [status, a, b]
            properties:
              status: {type: string, enum: [new, gone, changed, unchanged, intermittent]}
              a: {$ref: "#/components/schemas/Finding"}
              b: {$ref: "#/components/schemas/Finding"}
              runs_a: {type: integer, description: How many runs of A have it.}
              runs_b: {type: integer}
    Run:
      type: object
      required: [job, trace, ranks]
      description: One side. job, trace and ranks are those of its first run.
      properties: {job: {type: string}, trace: {type: string}, ranks: {type: integer}, name: {type: string}, jobs: {type: array, items: {type: string}}}
    Pair:
      type: object
      required: [a, b, change]
      properties: {a: {type: number}, b: {type: number}, change: {type: number}, spread: {$ref: "#/components/schemas/Spread"}}
    Spread:
      type: object
      description: Only if a side has several runs. a and b are each side's least and greatest.
      required: [a, b, exceeded]
      properties:
        a: {type: array, items: {type: number}}
        b: {type: array, items: {type: number}}
        exceeded: {type: boolean, description: Whether the change lies beyond the spread.}
    Changes:
      type: array
      items:
        type: object
        required: [callpath, a, b, change]
        properties:
          callpath: {$ref: "#/components/schemas/Names"}
          source: {type: string}
          metric: {type: string}
          spread: {$ref: "#/components/schemas/Spread"}
          a: {type: number}
          b: {type: number}
          change: {type: number}
    CallPath:
      type: object
      required: [path, parent, region]
      properties:
        path: {type: integer}
        parent: {type: integer}
        region: {type: string}
        file: {type: string}
        line: {type: integer}
    Total:
      type: object
      required: [path, sum, max, max_rank]
      properties:
        path: {type: integer}
        sum: {type: number}
        max: {type: number, description: The most on one rank.}
        max_rank: {type: integer}
    Cell:
      type: object
      required: [rank, thread, path, value]
      properties: {rank: {type: integer}, thread: {type: integer}, path: {type: integer}, value: {type: number}}
    Wait:
      type: object
      required: [rank, thread, start, seconds, cause, cause_thread, metric, path]
      properties:
        rank: {type: integer}
        thread: {type: integer}
        start: {type: number, description: Since the start of the trace.}
        seconds: {type: number}
        cause: {type: integer, description: The rank that was waited for.}
        cause_thread: {type: integer, description: Its thread that was waited for.}
        metric: {type: string}
        path: {type: integer}
