# Every night, an agent works on a branch of its own. If it changes anything, the branch waits in
# "belay inbox" until you merge or discard it. Copy this file to the top of your repository, and run:
#
#   belay schedule add nightly.yaml
id: nightly
cron: "0 3 * * *"
time_zone: Europe/Berlin
run:
  input: Bring CHANGELOG.md up to date with the commits of the day before the scheduled time.
  worktree: true
  approve: auto
  budgets: {max_model_calls: 50}
  timeout: 1h
