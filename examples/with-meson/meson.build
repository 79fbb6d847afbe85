project('wordcount', 'c', 'cython')

python = import('python').find_installation(pure: false)
python.extension_module('_count', 'wordcount/_count.pyx', subdir: 'wordcount', install: true)
python.install_sources('wordcount/__init__.py', subdir: 'wordcount')
