"""HTTP for tools: paced calls to known services, and guarded fetches of any address."""
