"""From a request's references and tables to the arrays that an operation computes with."""
