# A report that is written every Monday, and that a person signs off. It needs no API key.
#
#   belay schedule add examples/weekly/weekly.yaml
#   belay schedule trigger weekly               # do not wait for Monday
#   belay inbox                                 # the report waits for you
#   belay deny RUN --reason "Say what is missing."
#   belay approve RUN
id: weekly
cron: "0 8 * * 1"
time_zone: Europe/Berlin
run:
  graph: report.yaml
  harness: base
  model: script/script.yaml # For a real report, name a model, and a harness with tools for your data.
  approval_timeout: 3d
