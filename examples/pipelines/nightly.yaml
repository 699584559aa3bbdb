# A run every night, with the template and the account in ../teams/. See docs/pipelines.md.
# Put your Curfew image in place of registry.example.com/curfew.
#
#   kubectl apply -f examples/pipelines/nightly.yaml
#   kubectl create job tonight --from=cronjob/nightly
apiVersion: batch/v1
kind: CronJob
metadata:
  name: nightly
spec:
  schedule: "0 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # A retry would be a second run, with a second budget.
      backoffLimit: 0
      template:
        spec:
          serviceAccountName: submitter
          restartPolicy: Never
          containers:
            - name: submit
              image: registry.example.com/curfew:0.1.0
              command: [curfew, submit, --template, standard, --input, "Is all in order?", --wait]
              args: [--image, "python:3.12-slim", --, python, -c, "import os; print('You asked:', os.environ['CURFEW_INPUT'])"]
