# A script: writes OUTPUT, which defines page_files() of src/observe/listener.h to give FILES.

foreach(path IN LISTS FILES)
  get_filename_component(name ${path} NAME)
  file(READ ${path} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${hex}")
  string(APPEND entries "      {\"${name}\", \"${bytes}\"},\n")
endforeach()

file(WRITE ${OUTPUT} "#include \"observe/listener.h\"

std::vector<walferry::observe::PageFile> walferry::observe::page_files() {
  return {
${entries}  };
}
")
