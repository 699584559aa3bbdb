# Teaches Argo CD what an AgentRun's health is. Merge it into Argo CD's own settings:
#   kubectl patch configmap argocd-cm --namespace argocd --patch-file examples/argocd-health.yaml
data:
  resource.customizations.health.curfew.dev_AgentRun: |
    local status = obj.status or {}
    local health = {Succeeded = "Healthy", Failed = "Degraded", Stopped = "Degraded"}
    local message = status.reason or status.phase or "Waiting for the operator"
    if status.message then
      message = message .. ": " .. status.message
    end
    return {status = health[status.phase or ""] or "Progressing", message = message}
