tickgraph_test(profile FOLDERS . LINK tickgraph_profile)
