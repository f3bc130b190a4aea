import runkit

runkit.status_server()
runkit.fit(0)
import tokenizer_zoo

print(tokenizer_zoo.TABLE)
