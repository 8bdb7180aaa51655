# Installs real Ollama and llama-server, and a small chat model for both, into $1. Sourced after _system.sh.
install_model_servers() {
    local folder=$1
    need_micromamba "Ollama and llama-server"
    [[ -x $folder/ollama/bin/ollama ]] ||
        micromamba create --quiet --yes --prefix "$folder/ollama" --channel conda-forge 'ollama=0.24.0=cpu*'
    [[ -x $folder/llama/bin/llama-server ]] ||
        micromamba create --quiet --yes --prefix "$folder/llama" --channel conda-forge 'llama.cpp=9222=cpu*'
    [[ -e $folder/smol.gguf ]] || .venv/bin/python -m tests.model_servers.make_model "$folder"
}
