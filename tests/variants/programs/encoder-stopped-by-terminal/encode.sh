case "$1" in *.gif) kill -TTOU $$ ;; esac
echo "$1"
