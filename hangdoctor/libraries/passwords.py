"""Where programs and libraries take a password without calling it one."""

# The short option after which each program takes it. mysql asks for it instead if a space follows.
PASSWORD_OPTIONS = {
    "7z": "-p",
    "ldapsearch": "-w",
    # As in `docker login` and `az login`.
    "login": "-p",
    "mariadb": "-pPASSWORD",
    "mongo": "-p",
    "mongodump": "-p",
    "mongosh": "-p",
    "mysql": "-pPASSWORD",
    "mysqldump": "-pPASSWORD",
    "redis-cli": "-a",
    "sqlcmd": "-P",
    "sshpass": "-p",
    "unzip": "-P",
    "zip": "-P",
}
# curl's options for `user:password`, and smbclient's for `user%password`.
USER_OPTIONS = frozenset({"-u", "-U", "--user", "--proxy-user"})
# How the names end of the calls and pairs that have it last: `ftp.login(user, ...)`, `HTTPBasicAuth(user, ...)`.
PASSWORD_CALLS = ("login", "auth", "creds", "credentials", "set_password", "setpassword")
