# Sourced by the scripts: Python environments with pinned packages.
# shellcheck shell=bash

# need_venv FOLDER REQUIREMENTS [PIP_FLAG...]: quick when the folder already has those requirements.
need_venv() {
    local folder=$1 requirements=$2
    cmp -s "$requirements" "$folder/requirements.txt" && return 0
    need_packages python3-venv
    python3 -m venv --clear "$folder"
    "$folder/bin/pip" install --quiet --requirement "$requirements" "${@:3}"
    cp "$requirements" "$folder/requirements.txt"
}
