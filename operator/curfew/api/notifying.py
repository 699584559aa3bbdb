"""The variables that say where notices go. They are apart from the sender, which is loaded only if they are set."""

NOTIFY_URL_VARIABLE = "CURFEW_NOTIFY_URL"
NOTIFY_KEY_VARIABLE = "CURFEW_NOTIFY_KEY"
NOTIFY_CA_VARIABLE = "CURFEW_NOTIFY_CA"
