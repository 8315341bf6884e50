"""Where the AWS command line differs from the API. The guard imports this module, so it must stay cheap to import."""

# Where the AWS command line and botocore call one service by different names.
CLI_SERVICES = {"s3": "s3api", "config": "configservice", "codedeploy": "deploy"}

# For each service, the commands that are no single operation, but make calls of their own choosing or none.
COMPOSITE = {
    "s3": "*",
    "configure": "*",
    "cloudformation": "deploy|package",
    "codeartifact": "login",
    "ecr": "get-login|get-login-password",
    "ecr-public": "get-login-password",
    "ecs": "deploy",
    "eks": "get-token|update-kubeconfig",
    "emr": "create-cluster|add-steps|create-default-roles|ssh|socks|get|put",
    "logs": "tail",
    "rds": "generate-db-auth-token",
    "sso": "login|logout",
}
