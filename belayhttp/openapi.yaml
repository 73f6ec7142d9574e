openapi: 3.1.0
info:
  title: Belay
  version: "1"
  description: >-
    Start, follow and answer durable agent runs. The bearer token gives the tenant and the user. What belongs to
    someone else is not found. Bodies may have no other fields than those here; responses may gain fields.
security: [{bearer: []}]

paths:
  /v1/openapi.json:
    get:
      operationId: describe
      summary: Get this document
      responses:
        "200":
          description: This document.
          content: {application/json: {schema: {type: object}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/runs:
    post:
      operationId: startRun
      summary: Start a run
      description: With the id of one of the caller's runs, this returns that run and starts nothing.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Start"}}}
      responses:
        "200": {$ref: "#/components/responses/Run"}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: listRuns
      summary: List the caller's root runs, newest first
      parameters:
        - {$ref: "#/components/parameters/Session"}
        - {$ref: "#/components/parameters/Open"}
        - {$ref: "#/components/parameters/Status"}
        - {$ref: "#/components/parameters/Harness"}
        - {$ref: "#/components/parameters/Search"}
        - {$ref: "#/components/parameters/Limit"}
        - {$ref: "#/components/parameters/Cursor"}
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/Page"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/runs/{run}:
    parameters: [{$ref: "#/components/parameters/Run"}]
    get:
      operationId: getRun
      summary: Show where a run stands
      responses:
        "200": {$ref: "#/components/responses/Run"}
        default: {$ref: "#/components/responses/Error"}
  /v1/runs/{run}/events:
    parameters: [{$ref: "#/components/parameters/Run"}]
    get:
      operationId: followRun
      summary: Replay a run's events, and follow it until it ends
      parameters:
        - {name: Last-Event-ID, in: header, description: The last seq received., schema: {type: integer, minimum: 0}}
        - {name: after, in: query, description: Used if there is no Last-Event-ID., schema: {type: integer, minimum: 0}}
      responses:
        "200":
          description: >-
            Server-sent events. Each has an Event as its data, the seq as its id and the type as its name. Where events
            are no longer kept, one named event_gap has a Gap as its data, and the stream goes on from there.
          content: {text/event-stream: {schema: {type: string}}}
        "204": {description: "The run has finished, and no event follows the cursor."}
        default: {$ref: "#/components/responses/Error"}
  /v1/runs/{run}/artifacts/{artifact}:
    parameters:
      - {$ref: "#/components/parameters/Run"}
      - {name: artifact, in: path, required: true, schema: {type: string}}
    get:
      operationId: getArtifact
      summary: Download a large value of the run's session
      responses:
        "200":
          description: The bytes, always as a download.
          content: {application/octet-stream: {}}
        default: {$ref: "#/components/responses/Error"}
  /v1/runs/{run}/approve:
    parameters: [{$ref: "#/components/parameters/Run"}]
    post:
      operationId: approve
      summary: Let a call run
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Approve"}}}
      responses:
        "204": {$ref: "#/components/responses/Taken"}
        default: {$ref: "#/components/responses/Error"}
  /v1/runs/{run}/deny:
    parameters: [{$ref: "#/components/parameters/Run"}]
    post:
      operationId: deny
      summary: Keep a call from running
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Deny"}}}
      responses:
        "204": {$ref: "#/components/responses/Taken"}
        default: {$ref: "#/components/responses/Error"}
  /v1/runs/{run}/steer:
    parameters: [{$ref: "#/components/parameters/Run"}]
    post:
      operationId: steer
      summary: Add a message before the next model call
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Message"}}}
      responses:
        "204": {$ref: "#/components/responses/Taken"}
        default: {$ref: "#/components/responses/Error"}
  /v1/runs/{run}/follow-up:
    parameters: [{$ref: "#/components/parameters/Run"}]
    post:
      operationId: followUp
      summary: Start another turn after the current answer
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Message"}}}
      responses:
        "204": {$ref: "#/components/responses/Taken"}
        default: {$ref: "#/components/responses/Error"}
  /v1/runs/{run}/reply:
    parameters: [{$ref: "#/components/parameters/Run"}]
    post:
      operationId: reply
      summary: Answer a question
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Reply"}}}
      responses:
        "204": {$ref: "#/components/responses/Taken"}
        default: {$ref: "#/components/responses/Error"}
  /v1/runs/{run}/resolve:
    parameters: [{$ref: "#/components/parameters/Run"}]
    post:
      operationId: resolve
      summary: Say what became of an effect whose outcome is unknown
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Resolve"}}}
      responses:
        "204": {$ref: "#/components/responses/Taken"}
        default: {$ref: "#/components/responses/Error"}
  /v1/runs/{run}/resume:
    parameters: [{$ref: "#/components/parameters/Run"}]
    post:
      operationId: resumeRun
      summary: Have a paused run and its paused children try again now
      responses:
        "204": {$ref: "#/components/responses/Taken"}
        default: {$ref: "#/components/responses/Error"}
  /v1/runs/{run}/cancel:
    parameters: [{$ref: "#/components/parameters/Run"}]
    post:
      operationId: cancelRun
      summary: Ask a run and its children to stop
      responses:
        "202": {description: The run is stopping or has finished.}
        default: {$ref: "#/components/responses/Error"}
  /v1/runs/{run}/fork:
    parameters: [{$ref: "#/components/parameters/Run"}]
    post:
      operationId: forkRun
      summary: Start a new run from the last round that was complete at an event
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Fork"}}}
      responses:
        "200": {$ref: "#/components/responses/Run"}
        default: {$ref: "#/components/responses/Error"}
  /v1/runs/{run}/continue:
    parameters: [{$ref: "#/components/parameters/Run"}]
    post:
      operationId: continueRun
      summary: Start a new run from the end of a finished one
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Continue"}}}
      responses:
        "200": {$ref: "#/components/responses/Run"}
        default: {$ref: "#/components/responses/Error"}
  /v1/runs/{run}/diff:
    parameters: [{$ref: "#/components/parameters/Run"}]
    get:
      operationId: getDiff
      summary: Show what a run has changed in its files
      parameters:
        - {name: to, in: query, description: Leave out what changed after this event., schema: {type: integer, minimum: 0}}
      responses:
        "200":
          description: The changes.
          content: {application/json: {schema: {$ref: "#/components/schemas/Diff"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/runs/{run}/push:
    parameters: [{$ref: "#/components/parameters/Run"}]
    post:
      operationId: pushRun
      summary: Push the files in a finished run's clone to a branch of its repository
      responses:
        "200":
          description: The branch and its newest commit.
          content: {application/json: {schema: {$ref: "#/components/schemas/Pushed"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/runs/{run}/undo:
    parameters: [{$ref: "#/components/parameters/Run"}]
    post:
      operationId: undoRun
      summary: Revert what a finished run changed in its files
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Undo"}}}
      responses:
        "200":
          description: What was reverted.
          content: {application/json: {schema: {$ref: "#/components/schemas/Reverted"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/runs/{run}/redo:
    parameters: [{$ref: "#/components/parameters/Run"}]
    post:
      operationId: redoRun
      summary: Take back the last undo
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Redo"}}}
      responses:
        "200":
          description: What was restored.
          content: {application/json: {schema: {$ref: "#/components/schemas/Reverted"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/runs/{run}/trace:
    parameters: [{$ref: "#/components/parameters/Run"}]
    get:
      operationId: getTrace
      summary: Show each step of a run, without what looks like a secret
      responses:
        "200":
          description: The step of the run itself.
          content: {application/json: {schema: {$ref: "#/components/schemas/Step"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/runs/{run}/graph:
    parameters: [{$ref: "#/components/parameters/Run"}]
    get:
      operationId: getGraph
      summary: Show a run's graph or plan, and the status of each node
      responses:
        "200":
          description: The graph.
          content: {application/json: {schema: {$ref: "#/components/schemas/GraphStatus"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/runs/{run}/decisions:
    parameters: [{$ref: "#/components/parameters/Run"}]
    get:
      operationId: listDecisions
      summary: List the decisions about a run and its children, oldest first
      responses:
        "200":
          description: The decisions.
          content: {application/json: {schema: {$ref: "#/components/schemas/Decisions"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/inbox:
    get:
      operationId: getInbox
      summary: List what the caller can act on, oldest first
      parameters:
        - {$ref: "#/components/parameters/Limit"}
        - {name: offset, in: query, schema: {type: integer, minimum: 0, default: 0}}
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/Inbox"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sessions:
    get:
      operationId: listSessions
      summary: List the caller's sessions, by their newest runs
      description: The filters apply to each session's last run.
      parameters:
        - {$ref: "#/components/parameters/Session"}
        - {$ref: "#/components/parameters/Open"}
        - {$ref: "#/components/parameters/Status"}
        - {$ref: "#/components/parameters/Harness"}
        - {$ref: "#/components/parameters/Search"}
        - {$ref: "#/components/parameters/Limit"}
        - {$ref: "#/components/parameters/Cursor"}
      responses:
        "200":
          description: A page.
          content: {application/json: {schema: {$ref: "#/components/schemas/SessionPage"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/sessions/{session}/uploads:
    post:
      operationId: upload
      summary: Store a file for the runs of one of the caller's sessions
      parameters:
        - {name: session, in: path, required: true, description: It need not exist yet., schema: {$ref: "#/components/schemas/ID"}}
        - {name: name, in: query, description: The file's name., schema: {type: string}}
      requestBody:
        required: true
        description: UTF-8 text, a PDF, or a PNG, JPEG, GIF or WebP image, of at most 32 MiB.
        content: {"*/*": {}}
      responses:
        "200":
          description: The attachment to put in a start or a message.
          content: {application/json: {schema: {$ref: "#/components/schemas/Attachment"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/watches:
    get:
      operationId: listWatches
      summary: List the caller's watches, without their logs
      responses:
        "200":
          description: The watches.
          content: {application/json: {schema: {$ref: "#/components/schemas/Watches"}}}
        default: {$ref: "#/components/responses/Error"}
  /v1/watches/{watch}:
    parameters: [{$ref: "#/components/parameters/Watch"}]
    get:
      operationId: getWatch
      summary: Show a watch
      responses:
        "200": {$ref: "#/components/responses/Watch"}
        default: {$ref: "#/components/responses/Error"}
  /v1/watches/{watch}/pause:
    parameters: [{$ref: "#/components/parameters/Watch"}]
    post:
      operationId: pauseWatch
      summary: Stop a watch from reading and sending
      responses:
        "200": {$ref: "#/components/responses/Watch"}
        default: {$ref: "#/components/responses/Error"}
  /v1/watches/{watch}/resume:
    parameters: [{$ref: "#/components/parameters/Watch"}]
    post:
      operationId: resumeWatch
      summary: Let a paused watch go on
      responses:
        "200": {$ref: "#/components/responses/Watch"}
        default: {$ref: "#/components/responses/Error"}
  /v1/watches/{watch}/delete:
    parameters: [{$ref: "#/components/parameters/Watch"}]
    post:
      operationId: deleteWatch
      summary: End a watch
      responses:
        "200": {$ref: "#/components/responses/Watch"}
        default: {$ref: "#/components/responses/Error"}
  /v1/watches/{watch}/poll:
    parameters: [{$ref: "#/components/parameters/Watch"}]
    post:
      operationId: pollWatch
      summary: Read the source now, and send any digest that is due
      description: A failure of the source or the destination is among the problems of the response.
      responses:
        "200": {$ref: "#/components/responses/Watch"}
        default: {$ref: "#/components/responses/Error"}
  /v1/watches/{watch}/resolve:
    parameters: [{$ref: "#/components/parameters/Watch"}]
    post:
      operationId: resolveWatchSend
      summary: Say what became of a digest that may or may not have arrived
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/ResolveSend"}}}
      responses:
        "200": {$ref: "#/components/responses/Watch"}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
  parameters:
    Run:
      name: run
      in: path
      required: true
      description: A run's id. In a child's, write each slash as %2F.
      schema: {type: string}
    Watch: {name: watch, in: path, required: true, schema: {type: string}}
    Session: {name: session, in: query, schema: {$ref: "#/components/schemas/ID"}}
    Open: {name: open, in: query, description: Leave out finished runs., schema: {type: boolean}}
    Status:
      name: status
      in: query
      schema: {type: string, enum: [running, awaiting_input, paused, cancelling, completed, failed, cancelled, stopped]}
    Harness: {name: harness, in: query, schema: {type: string}}
    Search: {name: q, in: query, description: Words that the run's id or title must have., schema: {type: string}}
    Limit: {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 200, default: 50}}
    Cursor: {name: cursor, in: query, description: The next of the page before., schema: {type: string}}
  responses:
    Watch:
      description: The watch.
      content: {application/json: {schema: {$ref: "#/components/schemas/Watch"}}}
    Run:
      description: The run.
      content: {application/json: {schema: {$ref: "#/components/schemas/Run"}}}
    Taken:
      description: The run has taken the input.
    Error:
      description: A refusal or a failure.
      headers:
        Retry-After: {description: "With 429, the seconds to wait.", schema: {type: integer}}
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}

  schemas:
    ID: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9._@+-]{0,127}$"}
    InputID:
      $ref: "#/components/schemas/ID"
      description: Sent again by the same user with the same id, an input does nothing and gets the first answer.
    RequestID:
      $ref: "#/components/schemas/ID"
      description: The id of a pending request. Optional if only one of its kind is pending.
    Text: {type: string, minLength: 1, description: "At most 65,536 bytes as JSON."}
    Names: {type: array, maxItems: 100, items: {type: string}}
    Time: {type: string, format: date-time}
    Status: {type: string, enum: [running, awaiting_input, cancelling, completed, failed, cancelled, stopped]}

    Start:
      type: object
      additionalProperties: false
      anyOf: [{required: [input]}, {required: [graph]}]
      properties:
        id: {$ref: "#/components/schemas/ID", description: Makes starting idempotent. Unique in the tenant.}
        input:
          description: The task. A graph, or a harness that is one, also takes an object, which is laid over its state.
          anyOf: [{$ref: "#/components/schemas/Text"}, {type: object}]
        session: {$ref: "#/components/schemas/ID", description: Goes on with the conversation of the user's earlier runs in it.}
        harness: {type: string, description: One that the server offers.}
        model: {type: string, description: One that the server offers.}
        effort: {type: string, description: "The level of reasoning, in any letter case: none, minimal, low, medium, high, xhigh or max."}
        temperature: {type: number, minimum: 0, maximum: 2}
        max_output_tokens: {type: integer, minimum: 0, description: "Limits each reply. If the server sets a limit too, the lower one applies."}
        output_schema: {type: [object, boolean, "null"], description: A JSON Schema that the answer must fit. It cannot be recursive. The answer is the output of the result.}
        workspace: {type: string, description: "A name that the server offers, never a path."}
        repository: {type: string, description: "A name that the workers offer to the tenant, never a URL. The run works in a clone of it, in place of a workspace."}
        ref: {type: string, description: The branch or tag to clone. The workers must allow it.}
        approve: {type: string, enum: [ask, edits, auto, all, none, plan], description: No looser than the server's.}
        reviewers:
          type: array
          maxItems: 100
          items: {$ref: "#/components/schemas/ID"}
          description: Other users of the tenant who may read the run and decide its approvals.
        grants:
          type: object
          additionalProperties: false
          description: A thing is granted only if the server and the harness grant it too.
          properties:
            tools: {$ref: "#/components/schemas/Names"}
            model_roles: {$ref: "#/components/schemas/Names"}
            requirements: {$ref: "#/components/schemas/Names"}
        budgets:
          type: object
          additionalProperties: false
          description: Of these, the server's and the harness's, the lowest applies.
          properties:
            max_model_calls: {type: integer, minimum: 0}
            max_tool_calls: {type: integer, minimum: 0}
            max_tokens: {type: integer, minimum: 0}
            max_cost: {type: number, minimum: 0, description: US dollars.}
            max_revisions: {type: integer, minimum: 0}
        timeout_seconds: {type: integer, minimum: 0, description: "Of this and the server's, the lower applies."}
        approval_timeout_seconds: {type: integer, minimum: 0, description: When an approval that nobody answers becomes a denial.}
        attachments: {type: array, items: {$ref: "#/components/schemas/Attachment"}}
        graph: {type: [object, "null"], description: "A graph to run in place of the agent, as in a graph file, if the server allows graphs."}
    Continue:
      type: object
      additionalProperties: false
      description: The new run keeps the earlier one's settings, within what the server offers.
      properties:
        id: {$ref: "#/components/schemas/ID", description: Makes starting idempotent.}
        input: {$ref: "#/components/schemas/Text", description: "A graph, a plan or a team takes none."}
        model: {type: string}
        approve: {type: string, enum: [ask, edits, auto, all, none, plan]}
    Fork:
      type: object
      additionalProperties: false
      description: The new run has a new session. Files are not rewound.
      required: [at]
      properties:
        at: {type: integer, minimum: 1, description: The seq of an event.}
        id: {$ref: "#/components/schemas/ID", description: Makes starting idempotent.}
        input: {$ref: "#/components/schemas/Text"}
        model: {type: string}
        approve: {type: string, enum: [ask, edits, auto, all, none, plan]}
    Attachment:
      type: object
      additionalProperties: false
      description: The response of an upload to the same session.
      required: [type, media_type, artifact]
      properties:
        type: {type: string, enum: [image, file]}
        name: {type: string}
        media_type: {type: string}
        artifact: {type: string}
    Undo:
      type: object
      additionalProperties: false
      properties:
        to: {type: integer, minimum: 0, description: Keep the changes up to this event.}
        force: {type: boolean, description: Discard later changes that conflict.}
    Redo:
      type: object
      additionalProperties: false
      properties:
        force: {type: boolean, description: Discard later changes that conflict.}
    ResolveSend:
      type: object
      additionalProperties: false
      required: [as]
      properties:
        as: {type: string, enum: [happened, retry, skip]}
    Approve:
      type: object
      additionalProperties: false
      properties:
        id: {$ref: "#/components/schemas/InputID"}
        request_id: {$ref: "#/components/schemas/RequestID"}
        hash: {type: string, description: "If given, it must be the request's."}
        reason: {type: string}
        for_session: {type: boolean, description: Also allow the session's later calls of the same scope.}
        arguments: {type: [object, "null"], description: "Run the call with these instead. They must fit the tool, and pass the policy again."}
    Deny:
      type: object
      additionalProperties: false
      properties:
        id: {$ref: "#/components/schemas/InputID"}
        request_id: {$ref: "#/components/schemas/RequestID"}
        hash: {type: string, description: "If given, it must be the request's."}
        reason: {type: string, description: The model is told this.}
        final: {type: boolean, description: Stop the run.}
    Message:
      type: object
      additionalProperties: false
      required: [text]
      properties:
        id: {$ref: "#/components/schemas/InputID"}
        text: {$ref: "#/components/schemas/Text"}
        attachments: {type: array, items: {$ref: "#/components/schemas/Attachment"}}
    Reply:
      type: object
      additionalProperties: false
      required: [text]
      properties:
        id: {$ref: "#/components/schemas/InputID"}
        request_id: {$ref: "#/components/schemas/RequestID"}
        text: {$ref: "#/components/schemas/Text"}
    Resolve:
      type: object
      additionalProperties: false
      required: [as]
      properties:
        id: {$ref: "#/components/schemas/InputID"}
        effect_id: {$ref: "#/components/schemas/RequestID"}
        as: {type: string, enum: [happened, retry, skip]}
        reason: {type: string}

    Page:
      type: object
      required: [runs]
      properties:
        runs: {type: array, items: {$ref: "#/components/schemas/Summary"}}
        next: {type: string, description: "The cursor of the next page, if there is one."}
    Summary:
      type: object
      required: [id, status, tenant, user, session, harness, title, workflow_id, created_at]
      properties:
        id: {type: string}
        status: {$ref: "#/components/schemas/Status"}
        tenant: {type: string}
        user: {type: string}
        session: {type: string}
        harness: {type: string}
        workspace: {type: string}
        title: {type: string, description: The start of the task.}
        workflow_id: {type: string, description: The run's name in Temporal.}
        created_at: {$ref: "#/components/schemas/Time"}
        finished_at: {$ref: "#/components/schemas/Time"}
        paused: {$ref: "#/components/schemas/Pause"}
    Pause:
      type: object
      description: Why the run, or one of its children, waits to try again. Its status does not change.
      required: [reason, detail, run_id, since, retry_at]
      properties:
        reason: {type: string}
        detail: {type: string, description: "What went wrong, and what would mend it."}
        run_id: {type: string}
        since: {$ref: "#/components/schemas/Time"}
        retry_at: {$ref: "#/components/schemas/Time"}
    Run:
      allOf:
        - {$ref: "#/components/schemas/Summary"}
        - type: object
          required: [task_queue, budget, pending, last_seq]
          properties:
            model: {type: string}
            driver: {type: string, description: "What decides the run's steps, such as agent, graph or team."}
            task_queue: {type: string}
            sleeps_until: {$ref: "#/components/schemas/Time"}
            budget: {$ref: "#/components/schemas/Budget"}
            pending: {type: array, items: {$ref: "#/components/schemas/Request"}}
            waiting_for: {type: string, description: "The worker that the run needs, if that is missing."}
            last_seq: {type: integer, description: The newest event that the other fields reflect.}
            result: {$ref: "#/components/schemas/Result"}
            unresolved:
              type: array
              description: The calls of a finished graph, plan or team whose effects are unknown.
              items: {$ref: "#/components/schemas/Request"}
            continued_as: {type: string, description: "The run that continues this graph, plan or team."}
    Request:
      type: object
      description: What a run waits for a person to answer.
      required: [id, kind, run_id, tenant, user, created_at]
      properties:
        id: {type: string}
        kind: {type: string, enum: [approval, question, effect]}
        run_id: {type: string, description: "The run that asks, which may be a child."}
        tenant: {type: string}
        user: {type: string}
        call_id: {type: string}
        tool: {type: string}
        arguments: {description: The call's arguments.}
        hash: {type: string}
        summary: {type: string}
        detail: {type: string}
        reason: {type: string}
        scope: {type: string, description: What for_session would allow.}
        approvers: {type: array, items: {type: string}, description: The only users who may approve.}
        no_self_approval: {type: boolean, description: The run's own user may not approve.}
        question:
          type: object
          properties:
            text: {type: string}
            choices: {type: array, items: {type: string}}
        created_at: {$ref: "#/components/schemas/Time"}
        expires_at: {$ref: "#/components/schemas/Time"}
    Result:
      type: object
      required: [status, reason, text, usage, budget]
      properties:
        status: {$ref: "#/components/schemas/Status"}
        reason: {type: string}
        error: {type: string}
        text: {type: string}
        output: {description: "The structured answer, if the harness makes one."}
        usage: {$ref: "#/components/schemas/Usage"}
        budget: {$ref: "#/components/schemas/Budget"}
        changes: {$ref: "#/components/schemas/Changes"}
        attempts:
          type: array
          description: The attempts of a run that made several. The best is first.
          items:
            type: object
            required: [run_id, status, reason, files, added, removed, tokens, cost]
            properties:
              run_id: {type: string}
              status: {$ref: "#/components/schemas/Status"}
              reason: {type: string}
              files: {type: integer}
              added: {type: integer}
              removed: {type: integer}
              tokens: {type: integer}
              cost: {type: number}
        unapplied:
          type: array
          description: Input that the run took and never reached.
          items:
            type: object
            required: [id, mode]
            properties:
              id: {type: string}
              mode: {type: string}
              text: {type: string}
              request_id: {type: string}
              reason: {type: string}
              message: {type: string}
        nodes:
          type: array
          description: What became of each node, if the run is a graph or a plan.
          items: {$ref: "#/components/schemas/Node"}
    Usage:
      type: object
      required: [input_tokens, output_tokens]
      properties:
        input_tokens: {type: integer}
        output_tokens: {type: integer}
        cache_read_tokens: {type: integer}
        cache_write_tokens: {type: integer}
    Changes:
      type: object
      description: What the run changed in its workspace. Each list has at most 100 entries.
      required: [files, added, removed]
      properties:
        files: {type: integer}
        added: {type: integer, description: The number of lines added.}
        removed: {type: integer}
        paths:
          type: array
          items:
            type: object
            required: [path, kind, added, removed]
            properties:
              path: {type: string}
              kind: {type: string, enum: [created, modified, deleted]}
              added: {type: integer}
              removed: {type: integer}
              binary: {type: boolean}
        left_out: {type: array, items: {type: string}, description: Changed paths that checkpoints leave out.}
        incomplete: {type: string, description: Why some calls had no checkpoint.}
        worktree: {type: string}
        branch: {type: string}
        apart: {type: array, items: {type: string}, description: The children that worked in worktrees of their own.}
    Node:
      type: object
      required: [id, kind, status]
      properties:
        id: {type: string}
        kind: {type: string}
        status: {type: string, enum: [pending, running, completed, skipped, failed, blocked, cancelled]}
        reason: {type: string}
        error: {type: string}
        started_at: {type: string, format: date-time}
        finished_at: {type: string, format: date-time}
        retries: {type: integer, description: The number of tries after the first.}
        kept_from: {type: string, description: The earlier run in which the node finished.}
        call_id: {type: string, description: "The ID of a tool node's call, in its node_started event."}
    Diff:
      allOf:
        - {$ref: "#/components/schemas/Changes"}
        - type: object
          required: [patch]
          properties:
            patch: {type: string, description: A unified diff.}
    Pushed:
      type: object
      required: [branch, commit]
      properties:
        branch: {type: string}
        commit: {type: string}
    Reverted:
      type: object
      required: [paths]
      properties:
        paths: {type: array, items: {type: string}}
        skipped: {type: array, items: {type: string}}
        left_out: {type: array, items: {type: string}}
        incomplete: {type: string}
    GraphStatus:
      type: object
      required: [graph, nodes, mermaid]
      properties:
        graph: {type: object, description: "As in a graph file."}
        nodes: {type: array, items: {$ref: "#/components/schemas/Node"}}
        mermaid: {type: string, description: "A flowchart, coloured by status."}
    SessionPage:
      type: object
      required: [sessions]
      properties:
        sessions: {type: array, items: {$ref: "#/components/schemas/Session"}}
        next: {type: string}
    Session:
      type: object
      required: [id, title, runs, last_run]
      properties:
        id: {type: string}
        title: {type: string, description: "The start of the first message."}
        runs: {type: integer}
        last_run: {$ref: "#/components/schemas/Summary"}
    Inbox:
      type: object
      required: [items, total]
      properties:
        items: {type: array, items: {$ref: "#/components/schemas/InboxItem"}}
        total: {type: integer}
    InboxItem:
      type: object
      required: [kind, id, run_id, user, summary, since]
      properties:
        kind: {type: string, enum: [approval, question, effect, paused, watch_send, watch_failing, changes]}
        id: {type: string, description: "That of the request or the digest, or the reason of the pause."}
        run_id: {type: string, description: "The root run. It is empty for a watch."}
        watch_id: {type: string}
        user: {type: string}
        title: {type: string}
        summary: {type: string}
        since: {$ref: "#/components/schemas/Time"}
        request: {$ref: "#/components/schemas/Request"}
        pause: {$ref: "#/components/schemas/Pause"}
    Decisions:
      type: object
      required: [decisions]
      properties:
        decisions: {type: array, items: {$ref: "#/components/schemas/DecisionRecord"}}
    DecisionRecord:
      type: object
      required: [request, decision]
      properties:
        request: {$ref: "#/components/schemas/Request"}
        decision: {$ref: "#/components/schemas/Decision"}
    Decision:
      type: object
      required: [id, approved, by, at]
      properties:
        id: {type: string}
        tool: {type: string}
        arguments: {description: The arguments that were decided on.}
        approved: {type: boolean}
        edited: {type: boolean}
        for_session: {type: boolean}
        final: {type: boolean}
        as: {type: string}
        text: {type: string}
        reason: {type: string}
        by: {type: string}
        sender: {type: string, description: "The identity that Temporal recorded for a raw signal."}
        at: {$ref: "#/components/schemas/Time"}
    Watches:
      type: object
      required: [watches]
      properties:
        watches: {type: array, items: {$ref: "#/components/schemas/Watch"}}
    Watch:
      type: object
      required: [id, version, tenant, user, status, source, notify, pending_events, problems]
      properties:
        id: {type: string}
        version: {type: integer}
        tenant: {type: string}
        user: {type: string}
        status: {type: string, enum: [active, paused, deleted]}
        source: {type: string}
        notify: {type: string}
        time_zone: {type: string}
        schedule_id: {type: string}
        cursor: {type: string}
        last_poll: {$ref: "#/components/schemas/Time"}
        backlog: {type: boolean}
        subscribed_until: {$ref: "#/components/schemas/Time"}
        pending_events: {type: integer}
        sends_today: {type: integer}
        max_per_day: {type: integer}
        urgent_today: {type: integer}
        digest_id: {type: string}
        triage_run: {type: string}
        next_delivery: {$ref: "#/components/schemas/Time"}
        waiting_for: {type: string, enum: [cooldown, quiet_hours, daily_cap, retry, triage, unknown_send, paused]}
        problems: {type: array, items: {$ref: "#/components/schemas/WatchProblem"}}
        log: {type: array, items: {$ref: "#/components/schemas/WatchLogEntry"}}
    WatchProblem:
      type: object
      required: [part, message, since]
      properties:
        part: {type: string}
        message: {type: string}
        since: {$ref: "#/components/schemas/Time"}
    WatchLogEntry:
      type: object
      required: [time, action]
      properties:
        time: {$ref: "#/components/schemas/Time"}
        action: {type: string}
        digest_id: {type: string}
        detail: {type: string}
    Step:
      type: object
      description: One thing that happened in a run.
      required: [kind, seq, state, start, duration_ms]
      properties:
        kind: {type: string, enum: [run, node, model, tool, approval, question, effect, input, compaction, completion, warning]}
        id: {type: string}
        seq: {type: integer}
        name: {type: string}
        summary: {type: string}
        state: {type: string, enum: [ok, failed, skipped, running, unfinished]}
        outcome: {type: string}
        reason: {type: string}
        error: {type: string}
        by: {type: string}
        start: {$ref: "#/components/schemas/Time"}
        duration_ms: {type: number}
        text: {type: string}
        partial: {type: boolean}
        run:
          type: object
          properties:
            task: {type: string}
            session: {type: string}
            workspace: {type: string}
            fork_of: {type: string}
            model_calls: {type: integer}
            tool_calls: {type: integer}
            usage: {$ref: "#/components/schemas/Usage"}
            cost: {type: number}
            cached_share: {type: number}
        model:
          type: object
          properties:
            provider: {type: string}
            model: {type: string}
            role: {type: string}
            purpose: {type: string}
            usage: {$ref: "#/components/schemas/Usage"}
            cached_share: {type: number}
            estimated: {type: boolean}
            cost: {type: number}
            retries: {type: array, items: {type: string}}
        tool:
          type: object
          properties:
            arguments: {description: The arguments of the call.}
            permission: {type: string}
            exit_code: {type: integer}
            output_bytes: {type: integer}
        compaction:
          type: object
          properties:
            tokens_before: {type: integer}
            tokens_after: {type: integer}
            messages: {type: integer}
        steps: {type: array, items: {$ref: "#/components/schemas/Step"}}
    Budget:
      type: object
      required: [model_calls, tool_calls, tokens, cost, revisions, unknown_usage_calls]
      properties:
        model_calls: {$ref: "#/components/schemas/Resource"}
        tool_calls: {$ref: "#/components/schemas/Resource"}
        tokens: {$ref: "#/components/schemas/Resource"}
        cost: {$ref: "#/components/schemas/Resource"}
        revisions: {$ref: "#/components/schemas/Resource"}
        unknown_usage_calls: {type: integer}
    Resource:
      type: object
      description: Null is unlimited. Cost is in US dollars.
      required: [limit, used, reserved, remaining, finishing_reserved, ordinary_remaining]
      properties:
        limit: {type: [number, "null"]}
        used: {type: number}
        reserved: {type: number}
        remaining: {type: [number, "null"]}
        finishing_reserved: {type: number}
        ordinary_remaining: {type: [number, "null"]}
    Event:
      type: object
      required: [seq, time, run_id, type, data]
      properties:
        seq: {type: integer, minimum: 1}
        time: {$ref: "#/components/schemas/Time"}
        run_id: {type: string}
        parent_run_id: {type: string}
        type: {type: string, description: Skip the types that you do not know. The data of run.finished is a Result.}
        data: {description: An object that depends on the type.}
    Gap:
      type: object
      required: [earliest]
      properties:
        earliest: {type: integer, description: The lowest cursor that works.}
    Error:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [code, message]
          properties:
            code:
              type: string
              description: >-
                400: invalid_request, invalid_input. 401: unauthenticated. 403: forbidden, wrong_reviewer.
                404: not_found. 405: method_not_allowed. 409: session_conflict, run_finished, input_already_resolved,
                input_not_pending, input_mismatch, queue_full, unsupported, files_conflict, push_failed. 413: too_large.
                429: rate_limited, too_many_streams. 503: unavailable. 504: timeout.
            message: {type: string}
