```yaml
#~ error: Markdown fence
data: mackey_glass
layers: [flatten, linear]
```
