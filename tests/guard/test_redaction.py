"""No spelling of a command puts its secret in the log. The cases are model-written and model-labelled."""

import json
import random
import shlex
import subprocess

import pytest

from sbx.guard.redact import redact, summary
from support.teams import Collector
from support.waiting import eventually

# Each is one command, with @@ where the secret goes. It may hold spaces and punctuation.
WHOLE_VALUES = """
mysql -u root -p@@ app
mysql -e 'a; b' -p@@
mysqldump -Ap@@
mariadb --password=@@
docker exec db mysql -uroot -p@@
docker run -e POSTGRES_PASSWORD=@@ postgres
docker run --env=MYSQL_PWD=@@ mysql
docker run -eAPI_TOKEN=@@ app
docker build --build-arg NPM_TOKEN=@@ .
docker login -u a -p @@ registry.example.com
helm registry login -p@@ example.com
helm install a b --set db.adminPassword=@@
curl -u :@@ example.com
curl -sSu me:@@ example.com
curl -u @@: example.com
curl --user=me:@@ example.com
curl -x me:@@@proxy:3128 example.com
https_proxy=me:@@@proxy:3128 make
curl --cookie @@ example.com
curl -b @@ example.com
curl --oauth2-bearer @@ example.com
curl --data-urlencode password=@@ example.com
wget --http-password @@ example.com
http -a me:@@ example.com
twine upload -u __token__ -p @@ dist/a.whl
env GITHUB_PAT=@@ make
env PGPASSWORD=@@ psql
export SECRET_KEY_BASE=@@
export DB_PW=@@
sshpass -p @@ ssh a
redis-cli -h a -a @@ ping
redis-cli AUTH me @@
sqlcmd -S a -U sa -P @@
mongosh -u a -p @@
az login --service-principal -u a -p @@
aws configure set aws_secret_access_key @@
aws rds create-db-instance --master-user-password @@
aws ssm put-parameter --name a --value @@
aws secretsmanager create-secret --secret-string @@
npm config set //example.com/:_authToken @@
npm publish --otp @@
kubectl create secret generic s --from-literal=a=@@
kubectl --token @@ get pods
terraform plan -var db_password=@@
terraform plan -var=api_key=@@
gh secret set A --body @@
vault login @@
vault kv put secret/a value=@@
fly secrets set STRIPE=@@
heroku config:set STRIPE=@@
java -Dspring.datasource.password=@@ -jar a.jar
keytool -list -storepass @@
openssl enc -aes256 -k @@
openssl pkcs12 -passin pass:@@
gpg --passphrase @@ a
ssh-keygen -t ed25519 -N @@
htpasswd -bc file me @@
rabbitmqctl add_user me @@
ldapsearch -x -w @@
smbclient -U me%@@ //a/b
7z a -p@@ a.7z
mc alias set a https://example.com me @@
cargo login @@
sqlplus me/@@
some-client -u me -p @@ host
nmcli device wifi connect a password @@
env PRIMARY_DB_PASSWORD=@@ make
env VAULT_SECRET_ID=@@ make
some-client --token -@@
some-client -ume -p@@
curl -H token:@@ example.com
htpasswd -nbBC 10 me @@
zip -rP @@ a.zip a
uv publish -t @@
supabase link -p @@
poetry config http-basic.a me @@
xfreerdp /u:me /p:@@
ansible-vault encrypt_string @@
""".strip().splitlines()

# Here the secret is a part of a value, so it has only the characters that the format allows.
PARTS_OF_VALUES = """
psql postgres://app:@@@db/a
git clone https://me:@@@example.com/a.git
curl 'https://example.com/?a=1&access_token=@@&b=2'
curl -H 'Authorization: Basic @@' example.com
curl -H 'X-Api-Key: @@' example.com
curl -H 'PRIVATE-TOKEN: @@' example.com
curl -d '{"user": "a", "password": "@@"}' example.com
curl https://hooks.slack.com/services/T0/B0/@@
psql 'host=db password=@@ user=a'
psql -c "ALTER USER a WITH PASSWORD '@@'"
mysql -e "CREATE USER a IDENTIFIED WITH caching_sha2_password BY '@@'"
dotnet ef database update --connection 'Server=a;Pwd=@@;Database=b'
python -c 'connect(user="a", password="@@")'
node -e 'login({token: "@@"})'
migrate -database 'me:@@@tcp(db)/a' up
echo ghp_@@@@
git clone https://me@example.com:@@@example.com/a.git
curl -d '{"password" :  "@@"}' example.com
curl -d '<a:Password type="text">@@</a:Password>' example.com
curl -d '[{"name": "DB_PASSWORD", "value": "@@"}]' example.com
kubectl patch secret a -p '{"stringData":{"db":"@@"}}'
sqlcmd -Q "CREATE LOGIN a WITH PASSWORD  =  N'@@'"
psql -c 'alter user a password $$@@$$'
python -c 'run(["mysql", "-p@@"])'
python -c 'get(url, auth=("me", "@@"))'
python -c 'user.set_password("@@")'
""".strip().splitlines()

MARK = "hunter2"
SECRETS = [f"{MARK}x{MARK}", f"{MARK} {MARK}", f"{MARK};|&'\"#$({MARK}", f"{MARK}\n{MARK}"]


def spell(word, chance):
    """The word in pieces, each quoted in a way of its own."""
    spelt = ""
    while word:
        size = chance.choice([1, 3, len(word), len(word)])
        piece, word = word[:size], word[size:]
        double = "".join(f"\\{char}" if char in '"$`\\' else char for char in piece)
        ansi = "".join(char if char.isalnum() and chance.random() < 0.9 else f"\\x{ord(char):02x}" for char in piece)
        escaped = "".join(char if char.isalnum() else "'\n'" if char == "\n" else f"\\{char}" for char in piece)
        spelt += chance.choice([shlex.quote(piece), shlex.quote(piece), f'"{double}"', f"$'{ansi}'", escaped])
        spelt += chance.choice(["", "", "", "", "\\\n", "''"])
    return spelt


def rewrite(argv, chance):
    return "".join(spell(word, chance) + chance.choice([" ", " ", "\t ", " \\\n  "]) for word in argv)


def surround(text, chance):
    return chance.choice(
        [
            text,
            f"cd a && {text}| tail",
            f"# it's here\n{text}",
            f"if true; then\n{text}\nfi",
            f"( {text}) 2>&1",
            f'out="$({text})"',
            f"diff <({text}) a",
            f"sudo -u a {text}",
            f"bash -c {shlex.quote(text)}",
            f"ssh a {shlex.quote(f'sh -c {shlex.quote(text)}')}",
            f"{text}; echo 'unclosed",
        ]
    )


def cases(chance):
    for template in WHOLE_VALUES + PARTS_OF_VALUES:
        secret = chance.choice(SECRETS) if template in WHOLE_VALUES else SECRETS[0]
        yield [word.replace("@@", secret) for word in shlex.split(template)]


def what_shows(line):
    """The letters of a line, so that a secret is found however it is quoted."""
    return "".join(filter(str.isalnum, line.replace("\\n", "")))


def test_the_spellings_mean_the_same_to_bash():
    chance = random.Random(1)
    commands = list(cases(chance))
    script = "".join(f"printf '%s\\0' {rewrite(argv, chance)}\n" for argv in commands)
    printed = subprocess.run(["bash"], input=script, capture_output=True, text=True, check=True).stdout
    assert printed.split("\0")[:-1] == [word for argv in commands for word in argv]


@pytest.mark.parametrize("seed", range(8))
def test_no_spelling_shows_the_secret(seed):
    chance = random.Random(seed)
    for argv in cases(chance):
        text = surround(rewrite(argv, chance), chance)
        shown = what_shows(summary(text))
        assert "hunt" not in shown and "ter2" not in shown, text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("mysql -u root \\\n  -p'a b' app; ls", "mysql -u root \\\\n  -p*** app; ls"),
        ("curl -u me:a example.com", "curl -u me:*** example.com"),
        ('mysql -p"$(cat file)"', 'mysql -p"$(cat file)"'),
        ('p=a; q=$p; mysql -p"$q"', 'p=***; q=$p; mysql -p"$q"'),
        ('echo "${TOKEN:-a}"', 'echo "${TOKEN:-***}"'),
        ("echo `mysql -pa`", "echo `mysql -p***`"),
        ("ls # mysql -pa", "ls # mysql -p***"),
        (
            "echo -n a | base64 -d |\n docker login --password-stdin",
            "echo -n *** | base64 -d |\\n docker login --password-stdin",
        ),
        ("echo a | sudo -S ls", "echo *** | sudo -S ls"),
        ("echo a | sudo -kS ls", "echo *** | sudo -kS ls"),
        ("TOKEN=$(echo -n me:a | base64) make", "TOKEN=$(echo -n *** | base64) make"),
        ("echo db:5432:app:me:a >> ~/.pgpass", "echo *** >> ~/.pgpass"),
        ("echo a | sudo tee db_password.txt", "echo *** | sudo tee db_password.txt"),
        ("docker login -p 2>/dev/null a", "docker login -p 2>/dev/null ***"),
        ("sh -c 'TOKEN=a terraform destroy'", "sh -c 'TOKEN=*** terraform destroy'"),
        ("mysql -p'a b", "mysql -p'***"),
    ],
)
def test_only_the_secret_is_hidden(text, shown):
    assert summary(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        "mkdir -p a && docker run -p 80:80 -u 1:1 nginx",
        "mysql -uapp -p app",
        "docker run -u 1 -p 80:80 nginx",
        "ssh -o StrictHostKeyChecking=no a",
        "psql -p 5432 --no-password app",
        "kubectl get secret db -o yaml",
        "gh auth status",
        "gcc -undef -pthread a.c",
        "mysql --password --host db",
        "echo a > auth.py; v=$(echo b)",
        "restic --password-file a snapshots",
        'git commit -m "Don\'t log the password or the token"',
        "git log --author=me --patch",
        "PATH=/bin:$PATH grep -rn password src",
        "curl http://localhost:3000/users/@me",
    ],
)
def test_an_ordinary_command_is_shown_whole(text):
    assert summary(text) == text


def test_any_text_is_read_without_an_error():
    chance = random.Random(2)
    pieces = [*"'\"`\\\n ;|&()<>#$={}[]", "$(", "${a:-", "$((", "$'", "<<<", "<(", "mysql -p", "token=", "\0", "a"]
    for _ in range(1500):
        text = "".join(chance.choices(pieces, k=chance.randrange(14)))
        assert summary(f"mysql -p{MARK} {text}").startswith("mysql -p***")
        assert MARK not in redact(f"token={MARK} {text}")
    for opener in ("$(", "<(", '"$(', "${a:-", "(", "a ' ", "# "):
        assert MARK not in summary(f"mysql -p{MARK} {opener * 2000}")


def test_no_secret_reaches_the_log_or_its_export(sbx, closing):
    collector = closing(Collector())
    sbx.start(env=collector.env)
    chance = random.Random(3)
    texts = [surround(rewrite(argv, chance), chance) + "\nterraform destroy" for argv in cases(chance)][::3]
    for text in texts:
        request = json.dumps({"tool_name": "Bash", "tool_input": {"command": text}})
        assert "hunt" not in what_shows(sbx.run("safebox", "hook", "claude", input=request).stdout)
    assert len(sbx.events()) == len(texts)
    assert "hunt" not in what_shows(json.dumps(sbx.events()))
    eventually(lambda: len(collector.records) == len(texts), 60)
    assert "hunt" not in what_shows(str(collector.records))
