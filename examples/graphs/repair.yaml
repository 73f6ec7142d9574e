# Implement, test, and repair until the test passes, at most three times.
#
#   belay graph run examples/graphs/repair.yaml --model script/examples/graphs/repair.script.yaml \
#     --workspace "$(mktemp -d)" --approve all
name: repair
state:
  task: "Write greet.sh, which prints: hello, world"
answer: "The test passes. Repairs: ${state.repairs}."
nodes:
  - id: implement
    agent: {prompt: "${state.task}"}
  - id: test
    depends_on: [implement]
    tool: shell
    args: &test {command: "sh greet.sh | grep -x 'hello, world'"}
    allow_failure: true
    set: {green: result.ok, log: result.text, repairs: 0}
  - id: until-green
    inputs_from: [test]
    repeat:
      while: "!state.green"
      max_iterations: 3
      nodes:
        - id: fix
          agent:
            prompt: "The test fails. Repair the work. The task was: ${state.task}\nThe test printed: ${state.log}"
        - id: retest
          depends_on: [fix]
          tool: shell
          args: *test
          allow_failure: true
          set: {green: result.ok, log: result.text, repairs: state.repairs + 1}
